// Chooses a history's next operation from the model's state: mostly valid, sometimes not.
#pragma once

#include <cstdint>
#include <vector>

#include "model/cache.h"
#include "properties/histories/geometry.h"
#include "properties/search/dice.h"

namespace kvproof::properties {

// Each history switches some behaviour off and leans on the rest (swarm testing), which reaches
// states that an even mix would undo too soon. Chances are percentages.
struct Habits {
  int32_t reach_tokens = 0;
  std::vector<Scope> scopes;
  std::vector<int32_t> priorities;
  int32_t create_chance = 0;
  int32_t close_chance = 0;
  int32_t commit_chance = 0;
  int32_t stop_chance = 0;
  int32_t suspend_chance = 0;
  int32_t shrink_chance = 0;
  int32_t probe_chance = 0;
  int32_t wild_chance = 0;
  int32_t unsettled_chance = 0;
  int32_t padding_chance = 0;
  int32_t aligned_chance = 0;  // That a length ends on a block boundary.
  int32_t branch_chance = 0;   // That new tokens leave the beaten path.
  bool uses_features = false;  // Otherwise not even a wild operation does.
  int32_t draft_chance = 0;
  int32_t fork_chance = 0;
  int32_t prefetch_chance = 0;
  int32_t failure_chance = 0;
  int32_t overlap_chance = 0;  // That a request is used while a step is in flight.
  // An item starts at each of these positions, and has one of these digests.
  std::vector<int32_t> item_positions;
  std::vector<ItemDigest> item_digests;
};

Habits random_habits(Dice& dice, const Geometry& geometry);

Operation choose_operation(Dice& dice, const Habits& habits, const model::Cache& cache);

}  // namespace kvproof::properties
