// Chooses a history's next operation from the model's state: mostly valid, sometimes not.
#pragma once

#include <cstdint>
#include <vector>

#include "model/cache.h"
#include "properties/dice.h"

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
};

Habits random_habits(Dice& dice, int32_t reach_tokens);

Operation choose_operation(Dice& dice, const Habits& habits, const model::Cache& cache);

}  // namespace kvproof::properties
