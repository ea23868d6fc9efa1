#include "properties/manager/declaration.h"
#include "properties/manager/generator.h"
#include "properties/search/mutating.h"

namespace kvproof::managers {
namespace {

using properties::kMostKeptOperations;
using properties::size_of;

class Mutator {
 public:
  Mutator(History history, properties::Dice dice, const Declaration& declaration)
      : history_(std::move(history)), dice_(dice), declaration_(declaration) {
    history_.operations.resize(std::min(size_of(history_), kMostKeptOperations));
    for (const Operation& operation : history_.operations) {
      if (const auto* arrive = std::get_if<Arrive>(&operation)) ids_.push_back(arrive->request);
      if (const auto* fork = std::get_if<Fork>(&operation)) ids_.push_back(fork->child);
    }
    if (ids_.empty()) ids_.push_back(0);
  }

  History mutate() {
    if (dice_.percent(30)) resize_pool();
    for (int32_t changes = dice_.between(1, 8); changes > 0; --changes) {
      const int32_t kind = history_.operations.empty() ? 0 : dice_.between(0, 5);
      if (kind == 0) insert(random_step(declaration_, dice_));
      if (kind == 1) insert(Preempt{dice_.one_of(ids_)});
      if (kind == 2) insert(Abort{dice_.one_of(ids_)});
      if (kind == 3) properties::drop_a_few(dice_, history_);
      if (kind == 4) move_one();
      if (kind == 5) repeat_one();
    }
    return history_;
  }

 private:
  // A generated pool holds at least one request, and a manager may rely on that.
  void resize_pool() {
    Limits& limits = history_.limits;
    const int64_t blocks = int64_t{limits.num_blocks} + dice_.between(-4, 2);
    if (blocks > blocks_for(declaration_, limits.max_model_len) && blocks <= INT32_MAX)
      limits.num_blocks = static_cast<int32_t>(blocks);
  }

  void insert(Operation operation) {
    const int32_t at = dice_.between(0, size_of(history_));
    history_.operations.insert(history_.operations.begin() + at, std::move(operation));
  }

  void move_one() {
    const int32_t at = dice_.between(0, size_of(history_) - 1);
    Operation operation = history_.operations[at];
    history_.operations.erase(history_.operations.begin() + at);
    insert(std::move(operation));
  }

  void repeat_one() {
    Operation operation = dice_.one_of(history_.operations);
    if (auto* arrive = std::get_if<Arrive>(&operation)) arrive->request = new_id();
    if (auto* fork = std::get_if<Fork>(&operation)) fork->child = new_id();
    insert(std::move(operation));
  }

  int64_t new_id() {
    int64_t id = 0;
    while (std::ranges::count(ids_, id) > 0) ++id;
    return ids_.emplace_back(id);
  }

  History history_;
  properties::Dice dice_;
  const Declaration& declaration_;
  std::vector<int64_t> ids_;
};

}  // namespace

History mutant_of(History parent, uint64_t seed, uint64_t index, const Declaration& declaration) {
  return Mutator(std::move(parent), properties::mutant_dice(seed, index), declaration).mutate();
}

}  // namespace kvproof::managers
