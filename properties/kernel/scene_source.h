// Scenes from the steps of random histories, as the model serves them.
//
// Histories have tiny pools, so that blocks are shared and recycled. Some of their steps are then
// stretched to where tiny pools never get: long requests, long chunks, many rows and high ids.
#pragma once

#include <rapidcheck/Random.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "properties/kernel/contracts.h"

namespace kvproof::contracts {

class SceneSource {
 public:
  // It and `scene_at` throw std::invalid_argument if the conventions are wrong, or allow no case.
  SceneSource(const Contract& contract, const Conventions& conventions);

  Scene scene_at(uint64_t seed, int64_t index);
  // The parent's rows, or most of them, stretched, padded and placed anew.
  Scene mutant_of(const Scene& parent, uint64_t seed, int64_t index) const;

 private:
  void add_scenes_of_a_history(const rc::Random::Key& key);

  const Contract& contract_;
  const Conventions& conventions_;
  // One history gives several scenes, so the last batch is kept, with its seed and number.
  std::optional<std::pair<uint64_t, uint64_t>> batch_key_;
  std::vector<Scene> batch_;
};

// Whether a scene draws that size from the conventions. If not, it keeps its default.
bool uses(const Contract& contract, const Choice& choice);
// Whether the sizes go together, and the limits leave a few blocks.
bool has_room(const Scene& sizes, const Contract& contract, const Conventions& conventions);

}  // namespace kvproof::contracts
