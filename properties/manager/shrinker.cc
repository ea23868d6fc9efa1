#include "properties/manager/shrinker.h"

#include <algorithm>
#include <map>

#include "properties/manager/declaration.h"
#include "properties/search/halving.h"

namespace kvproof::managers {
namespace {

using properties::without;

template <class Visit>
void for_each_id(Operation& operation, const Visit& visit) {
  std::visit(
      [&]<class Op>(Op& op) {
        if constexpr (std::is_same_v<Op, Step>) {
          for (Step::Row& row : op.rows) visit(row.request);
          if (op.abort_scheduled) visit(*op.abort_scheduled);
          if (op.abort_executing) visit(*op.abort_executing);
        } else if constexpr (!std::is_same_v<Op, Finish>) {
          visit(op.request);
          if constexpr (std::is_same_v<Op, Fork>) visit(op.child);
        }
      },
      operation);
}

// Waiting requests take their turns by id, so the order is kept.
History renumbered(History history) {
  std::map<int64_t, int64_t> ids;
  for (Operation& op : history.operations) for_each_id(op, [&](int64_t id) { ids[id]; });
  int64_t next = 0;
  for (auto& [old, id] : ids) id = next++;
  for (Operation& op : history.operations) for_each_id(op, [&](int64_t& id) { id = ids[id]; });
  return history;
}

// Leaves an arrival only what its prompt still has room for.
void fit_to_prompt(Operation& operation) {
  auto* arrive = std::get_if<Arrive>(&operation);
  if (arrive == nullptr) return;
  const int32_t length = arrive->prompt.size();
  std::erase_if(arrive->images,
                [&](const Image& one) { return one.position + one.tokens > length; });
  arrive->remote_tokens = std::min(arrive->remote_tokens, length);
}

// From every prompt that is longer, so that they share what they did.
History without_tokens(History history, int32_t first, int32_t count) {
  for (Operation& operation : history.operations) {
    auto* arrive = std::get_if<Arrive>(&operation);
    if (arrive == nullptr || arrive->prompt.size() < first + count + (first == 0 ? 1 : 0)) continue;
    const Tokens rest = arrive->prompt.slice(first + count, kMaxModelLen);
    arrive->prompt = arrive->prompt.slice(0, first);
    arrive->prompt.append(rest);
  }
  return history;
}

// So many fewer are tried: half, a quarter, and so on down to one.
std::vector<int32_t> cuts_of(int32_t size) {
  std::vector<int32_t> cuts;
  for (int32_t cut = size / 2; cut > 0; cut /= 2) cuts.push_back(cut);
  return cuts;
}

template <class Op>
class Variants {
 public:
  explicit Variants(const Op& op) : op_(op) {}
  Op& another() { return std::get<Op>(all.emplace_back(op_)); }

  std::vector<Operation> all;

 private:
  const Op& op_;
};

std::vector<Operation> simpler(const Arrive& op) {
  Variants variants(op);
  variants.another().scope.salt.reset();
  variants.another().scope.adapter.reset();
  variants.another().priority = 0;
  variants.another().remote_tokens = 0;
  if (!op.images.empty()) variants.another().images.pop_back();
  for (const int32_t cut : cuts_of(op.output.size())) {
    variants.another().output = op.output.slice(0, op.output.size() - cut);
    // What was decoded step by step may as well be prompt.
    Arrive& prefilled = variants.another();
    prefilled.prompt.append(op.output.slice(0, cut));
    prefilled.output = op.output.slice(cut, kMaxModelLen);
  }
  for (const int32_t cut : cuts_of(op.prompt.size())) {
    variants.another().prompt = op.prompt.slice(0, op.prompt.size() - cut);
  }
  variants.another().prompt = Tokens(TokenRun{0, op.prompt.size()});
  variants.another().output = Tokens(TokenRun{0, op.output.size()});
  return variants.all;
}

std::vector<Operation> simpler(const Step& op) {
  Variants variants(op);
  variants.another() = {};
  variants.another().rows.clear();
  variants.another().preempts = true;
  variants.another().abort_scheduled.reset();
  variants.another().abort_executing.reset();
  variants.another().store_steps /= 2;
  variants.another().load_steps /= 2;
  variants.another().failing = 0;
  if (op.right_drafts > 0) --variants.another().right_drafts;
  if (op.drafts > op.right_drafts) --variants.another().drafts;
  for (int64_t at = 0; at < std::ssize(op.rows); ++at) {
    variants.another().rows[at] = {op.rows[at].request};
    std::vector<Step::Row>& rows = variants.another().rows;
    rows.erase(rows.begin() + at);
  }
  return variants.all;
}

std::vector<Operation> simpler(const Fork& op) {
  return {Fork{op.request, op.child, op.output.slice(0, 2)}};
}
std::vector<Operation> simpler(const Preempt& op) { return {Abort{op.request}}; }
std::vector<Operation> simpler(const Abort& /*op*/) { return {}; }
std::vector<Operation> simpler(const Finish& /*op*/) { return {Step{}}; }

std::vector<Operation> simpler(const Rewind& op) {
  Variants variants(op);
  variants.another().prompt = op.prompt.slice(0, op.prompt.size() / 2);
  variants.another().output = op.output.slice(0, 1);
  return variants.all;
}

class Shrinker {
 public:
  Shrinker(History history, const Declaration& declaration, const FailsAfter& fails_after,
           const std::function<bool()>& has_time)
      : best_(std::move(history)),
        declaration_(declaration),
        fails_after_(fails_after),
        has_time_(has_time) {}

  History run() {
    for (History before; before != best_ && has_time_();) {
      before = best_;
      drop_stretches();
      simplify_limits();
      drop_tokens();
      simplify_operations();
      if (before == best_) drop_with_another_change();
    }
    accept(renumbered(best_));
    return best_;
  }

 private:
  bool accept(History candidate) {
    std::ranges::for_each(candidate.operations, fit_to_prompt);
    if (candidate == best_ || !has_time_()) return false;
    const std::optional<int64_t> operations = fails_after_(candidate);
    if (!operations) return false;
    candidate.operations.resize(*operations);
    best_ = std::move(candidate);
    return true;
  }

  bool accept_with(History candidate, int32_t Limits::* limit, int32_t value) {
    candidate.limits.*limit = value;
    return accept(std::move(candidate));
  }

  size_t size() const { return best_.operations.size(); }

  void drop_stretches() {
    properties::drop_by_halving(
        [&] { return size(); },
        [&](size_t first, size_t count) { return accept(without(best_, first, count)); },
        has_time_);
  }

  void simplify_limits() {
    const Limits& limits = best_.limits;
    if (limits.max_step_tokens < limits.max_model_len) {
      accept_with(best_, &Limits::max_step_tokens, limits.max_model_len);
    }
    for (const int32_t cut : cuts_of(limits.num_blocks)) {
      while (limits.num_blocks > cut + 1 &&
             accept_with(best_, &Limits::num_blocks, limits.num_blocks - cut)) {
      }
    }
  }

  void drop_tokens() {
    const int32_t block = smallest_block_tokens(declaration_);
    const int32_t blocks = best_.limits.max_model_len / block;
    for (const int32_t cut : cuts_of(2 * blocks)) {
      for (int32_t first = 0; first < std::min(blocks, 8 * cut) && has_time_();) {
        if (!accept(without_tokens(best_, first * block, cut * block))) first += cut;
      }
    }
  }

  void simplify_operations() {
    for (size_t at = 0; at < size() && has_time_();) {
      const bool has_changed = std::ranges::any_of(
          std::visit([](const auto& op) { return simpler(op); }, best_.operations[at]),
          [&](const Operation& variant) {
            History candidate = best_;
            candidate.operations[at] = variant;
            return accept(std::move(candidate));
          });
      if (!has_changed) ++at;
    }
  }

  // An operation is often needed only to fill the pool, or for the sake of one other.
  void drop_with_another_change() {
    constexpr size_t kMostOperations = 40;
    constexpr int32_t kMostFewerBlocks = 8;
    for (size_t first = 0; first < size() && size() <= kMostOperations; ++first) {
      const History shorter = without(best_, first, 1);
      const int32_t blocks = shorter.limits.num_blocks;
      for (int32_t fewer = 1; fewer <= std::min(kMostFewerBlocks, blocks - 2); ++fewer) {
        if (accept_with(shorter, &Limits::num_blocks, blocks - fewer)) return;
      }
      for (size_t second = first; second < shorter.operations.size(); ++second) {
        if (accept(without(shorter, second, 1))) return;
      }
    }
  }

  History best_;
  const Declaration& declaration_;
  const FailsAfter& fails_after_;
  const std::function<bool()>& has_time_;
};

}  // namespace

History shrink(History history, const Declaration& declaration, const FailsAfter& fails_after,
               const std::function<bool()>& has_time) {
  return Shrinker(std::move(history), declaration, fails_after, has_time).run();
}

}  // namespace kvproof::managers
