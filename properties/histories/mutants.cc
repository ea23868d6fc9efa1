#include "properties/histories/mutants.h"

#include <algorithm>
#include <utility>

#include "model/cache.h"
#include "properties/histories/chooser.h"
#include "properties/search/mutating.h"

namespace kvproof::properties {
namespace {

void resize_a_pool(Dice& dice, Config& config) {
  Config resized = config;
  PoolConfig& pool = resized.pools[dice.between(0, config.pool_count() - 1)];
  const int64_t blocks = int64_t{pool.num_blocks} + dice.one_of({-2, -1, -1, 1});
  pool.num_blocks = static_cast<int32_t>(std::min<int64_t>(blocks, INT32_MAX));
  if (validate(resized).ok()) config = std::move(resized);
}

}  // namespace

History mutant_of(History parent, uint64_t seed, uint64_t index, std::optional<Features> features) {
  Dice dice = mutant_dice(seed, index);
  // A short parent may be so because each of its operations is costly.
  const int32_t more = dice.between(10, std::clamp(size_of(parent), 20, 150));
  const int32_t most_kept = std::min(size_of(parent), kMostKeptOperations);
  History mutant = std::move(parent);
  mutant.operations.resize(dice.between(most_kept / 2, most_kept));
  if (dice.percent(20)) drop_a_few(dice, mutant);
  if (dice.percent(20)) resize_a_pool(dice, mutant.config);
  if (mutant.queue.depth > 0) mutant.queue.order = dice.between(0, 11);

  const Config& config = mutant.config;
  const int32_t reach_tokens = config.block_tokens * dice.between(1, 4);
  const Features used = features ? *features : random_features(dice);
  const Habits habits = random_habits(dice, {config, reach_tokens, more, used});
  model::Cache cache{config};
  const int32_t kept = size_of(mutant);
  for (int32_t at = 0; at < kept + more; ++at) {
    if (at >= kept) mutant.operations.push_back(choose_operation(dice, habits, cache));
    cache = model::apply(std::move(cache), mutant.operations[at]).cache;
  }
  return mutant;
}

}  // namespace kvproof::properties
