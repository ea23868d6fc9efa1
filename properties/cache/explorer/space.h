// A cache and the bounds within which it is explored.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kvproof/config.h"

namespace kvproof::explorer {

inline constexpr int32_t kMostRequests = 6;
inline constexpr int32_t kMostTokenValues = 8;
inline constexpr int32_t kMostStepsInFlight = 2;

// What any config allows, but multiplies the states.
struct Extras {
  bool forks = false;
  bool overlap = false;
  bool injected_failure = false;
  bool priorities = false;
};

struct ExtraName {
  const char* name;
  bool Extras::* is_on;
};

inline constexpr ExtraName kExtraNames[] = {{"forks", &Extras::forks},
                                            {"overlap", &Extras::overlap},
                                            {"injected_failure", &Extras::injected_failure},
                                            {"priorities", &Extras::priorities}};

struct Space {
  std::string name;
  Config config;  // Its requests, blocks and length are bounds too.
  int32_t token_values = 2;
  Extras extras;
};

// Why the space is not valid or is too large to start on, if so.
std::optional<std::string> flaw_of(const Space& space);

}  // namespace kvproof::explorer
