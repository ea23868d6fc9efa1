// Scenes from the steps of random histories, as the manager serves them.
//
// Histories have tiny pools, so that blocks are shared and recycled. Some of their steps are then
// stretched to where tiny pools never get: long requests, long chunks, many rows and high ids.
#pragma once

#include <cstdint>
#include <vector>

#include "properties/kernel/contracts.h"

namespace kvproof::contracts {

class SceneSource {
 public:
  // Both throw std::invalid_argument if the conventions are wrong, or allow no case.
  SceneSource(const Contract& contract, const Conventions& conventions, uint64_t seed);
  Scene next();

 private:
  void add_scenes_of_next_history();

  const Contract& contract_;
  const Conventions& conventions_;
  uint64_t seed_;
  uint64_t histories_ = 0;
  std::vector<Scene> ready_;
};

}  // namespace kvproof::contracts
