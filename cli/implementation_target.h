// kvproof's own manager and kernels as the target of a campaign.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "properties/cache/campaign.h"
#include "properties/search/target.h"

namespace kvproof::cli {

struct OwnSubject {
  uint64_t seed = 0;
  std::optional<Config> layout;
  std::optional<properties::Features> features;
  properties::Implementation implementation = properties::shipped_implementation();
  std::string fault;                        // Its name, for the replay command.
  std::optional<kernels::Backend> backend;  // Without one, the best.
  bool wants_marks = false;
};

// Forks, so the process must have neither threads nor a GPU context yet.
std::unique_ptr<campaigns::Target> implementation_target(const OwnSubject& subject);

}  // namespace kvproof::cli
