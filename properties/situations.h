// The situations that a run should reach. A checker that never evicts proves little, so runs count
// them, and the tests fail if one is never reached.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "properties/evidence.h"

namespace kvproof::properties {

struct Situation {
  const char* name;
  bool (*is_reached)(const Evidence& evidence);
};

std::span<const Situation> situations();

// How many operations reached each situation, in the order of `situations()`.
struct Reached {
  std::vector<int64_t> counts = std::vector<int64_t>(situations().size());

  void count(const Evidence& evidence);
  Reached& operator+=(const Reached& other);
};

}  // namespace kvproof::properties
