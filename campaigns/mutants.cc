#include "campaigns/mutants.h"

#include <algorithm>
#include <utility>

#include "properties/manager/declaration.h"
#include "model/cache.h"
#include "properties/histories/chooser.h"
#include "properties/search/halving.h"

namespace kvproof::campaigns {
namespace {

using properties::Dice;

// Otherwise the mutants of mutants would grow all night.
constexpr int32_t kMostKeptOperations = 300;

// Its key is that of no generated history.
Dice dice_for(uint64_t seed, uint64_t index) {
  return Dice(rc::Random(rc::Random::Key{seed, index, 0, 1}));
}

template <class History>
int32_t size_of(const History& history) {
  return static_cast<int32_t>(history.operations.size());
}

template <class History>
void drop_a_few(Dice& dice, History& history) {
  const int32_t first = dice.between(0, size_of(history));
  const int32_t count = dice.between(0, std::min(size_of(history) - first, 4));
  history = properties::without(std::move(history), first, count);
}

void resize_a_pool(Dice& dice, Config& config) {
  Config resized = config;
  PoolConfig& pool = resized.pools[dice.between(0, config.pool_count() - 1)];
  const int64_t blocks = int64_t{pool.num_blocks} + dice.one_of({-2, -1, -1, 1});
  pool.num_blocks = static_cast<int32_t>(std::min<int64_t>(blocks, INT32_MAX));
  if (validate(resized).ok()) config = std::move(resized);
}

class ManagerMutator {
 public:
  ManagerMutator(managers::History history, Dice dice, const managers::Declaration& declaration)
      : history_(std::move(history)), dice_(dice), declaration_(declaration) {
    history_.operations.resize(std::min(size_of(history_), kMostKeptOperations));
    for (const managers::Operation& operation : history_.operations) {
      if (const auto* arrive = std::get_if<managers::Arrive>(&operation))
        ids_.push_back(arrive->request);
      if (const auto* fork = std::get_if<managers::Fork>(&operation)) ids_.push_back(fork->child);
    }
    if (ids_.empty()) ids_.push_back(0);
  }

  managers::History mutate() {
    if (dice_.percent(30)) resize_pool();
    for (int32_t changes = dice_.between(1, 8); changes > 0; --changes) {
      const int32_t kind = history_.operations.empty() ? 0 : dice_.between(0, 5);
      if (kind == 0) insert(managers::Step{});
      if (kind == 1) insert(managers::Preempt{dice_.one_of(ids_)});
      if (kind == 2) insert(managers::Abort{dice_.one_of(ids_)});
      if (kind == 3) drop_a_few(dice_, history_);
      if (kind == 4) move_one();
      if (kind == 5) repeat_one();
    }
    return history_;
  }

 private:
  // A generated pool holds at least one request, and a manager may rely on that.
  void resize_pool() {
    managers::Limits& limits = history_.limits;
    const int64_t blocks = int64_t{limits.num_blocks} + dice_.between(-4, 2);
    if (blocks > managers::blocks_for(declaration_, limits.max_model_len) && blocks <= INT32_MAX)
      limits.num_blocks = static_cast<int32_t>(blocks);
  }

  void insert(managers::Operation operation) {
    const int32_t at = dice_.between(0, size_of(history_));
    history_.operations.insert(history_.operations.begin() + at, std::move(operation));
  }

  void move_one() {
    const int32_t at = dice_.between(0, size_of(history_) - 1);
    managers::Operation operation = history_.operations[at];
    history_.operations.erase(history_.operations.begin() + at);
    insert(std::move(operation));
  }

  void repeat_one() {
    managers::Operation operation = dice_.one_of(history_.operations);
    if (auto* arrive = std::get_if<managers::Arrive>(&operation)) arrive->request = new_id();
    if (auto* fork = std::get_if<managers::Fork>(&operation)) fork->child = new_id();
    insert(std::move(operation));
  }

  int64_t new_id() {
    int64_t id = 0;
    while (std::ranges::count(ids_, id) > 0) ++id;
    return ids_.emplace_back(id);
  }

  managers::History history_;
  Dice dice_;
  const managers::Declaration& declaration_;
  std::vector<int64_t> ids_;
};

}  // namespace

properties::History mutant_of(properties::History parent, uint64_t seed, uint64_t index,
                              std::optional<properties::Features> features) {
  Dice dice = dice_for(seed, index);
  // A short parent may be so because each of its operations is costly.
  const int32_t more = dice.between(10, std::clamp(size_of(parent), 20, 150));
  const int32_t most_kept = std::min(size_of(parent), kMostKeptOperations);
  properties::History mutant = std::move(parent);
  mutant.operations.resize(dice.between(most_kept / 2, most_kept));
  if (dice.percent(20)) drop_a_few(dice, mutant);
  if (dice.percent(20)) resize_a_pool(dice, mutant.config);
  if (mutant.queue.depth > 0) mutant.queue.order = dice.between(0, 11);

  const Config& config = mutant.config;
  const int32_t reach_tokens = config.block_tokens * dice.between(1, 4);
  const properties::Features used = features ? *features : properties::random_features(dice);
  const properties::Habits habits = random_habits(dice, {config, reach_tokens, more, used});
  model::Cache cache{config};
  const int32_t kept = size_of(mutant);
  for (int32_t at = 0; at < kept + more; ++at) {
    if (at >= kept) mutant.operations.push_back(choose_operation(dice, habits, cache));
    cache = model::apply(std::move(cache), mutant.operations[at]).cache;
  }
  return mutant;
}

managers::History mutant_of(managers::History parent, uint64_t seed, uint64_t index,
                            const managers::Declaration& declaration) {
  return ManagerMutator(std::move(parent), dice_for(seed, index), declaration).mutate();
}

}  // namespace kvproof::campaigns
