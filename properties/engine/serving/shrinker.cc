#include "properties/engine/serving/shrinker.h"

#include <algorithm>
#include <map>
#include <set>

#include "properties/engine/serving/history_file.h"
#include "properties/search/halving.h"

namespace kvproof::engines {
namespace {

int64_t* request_of(Operation& operation) {
  return std::visit(
      [](auto& op) -> int64_t* {
        if constexpr (requires { op.request; }) return &op.request;
        return nullptr;
      },
      operation);
}

// With what can have no effect left out, steps joined, and requests numbered in order.
History tidied(History history) {
  std::vector<Operation> operations;
  std::map<int64_t, int64_t> numbers;
  for (Operation& operation : history.operations) {
    if (int64_t* request = request_of(operation)) {
      if (std::holds_alternative<Arrive>(operation)) numbers.emplace(*request, numbers.size());
      if (!numbers.contains(*request)) continue;
      *request = numbers.at(*request);
    }
    const auto* step = std::get_if<Step>(&operation);
    auto* last = operations.empty() ? nullptr : std::get_if<Step>(&operations.back());
    if (step != nullptr && last != nullptr && step->side == last->side) {
      last->count += step->count;
    } else if (!numbers.empty() || step == nullptr) {
      operations.push_back(std::move(operation));
    }
  }
  history.operations = std::move(operations);
  return history;
}

std::vector<Turn> smaller_turns(const Turn& turn, int32_t block_tokens) {
  std::vector<Turn> turns;
  const int32_t prompt = turn.prompt.size();
  const int32_t output = turn.output.size();
  if (turn.stops) turns.push_back({turn.prompt, output > 0 ? turn.output : Tokens{kFillerToken}});
  for (const int32_t kept : {1, output / 2, output - 1}) {
    if (kept > 0 && kept < output)
      turns.push_back({turn.prompt, turn.output.slice(0, kept), turn.stops});
  }
  // Whole blocks go first, as that keeps where it stands in its last.
  for (const int32_t kept : {prompt % block_tokens, prompt - block_tokens, 1, prompt / 2,
                             (prompt - 1) / block_tokens * block_tokens + 1}) {
    if (kept > 0 && kept < prompt)
      turns.push_back({turn.prompt.slice(0, kept), turn.output, turn.stops});
  }
  return turns;
}

std::vector<Operation> smaller_arrivals(const Arrive& op, int32_t block_tokens) {
  std::vector<Operation> all;
  const auto add_if = [&](bool applies, const std::function<void(Arrive&)>& change) {
    if (applies) change(std::get<Arrive>(all.emplace_back(op)));
  };
  add_if(op.scope != Scope(), [](Arrive& other) { other.scope = {}; });
  add_if(!op.images.empty(), [](Arrive& other) { other.images.clear(); });
  add_if(op.is_random, [](Arrive& other) { other.is_random = false; });
  add_if(op.streams, [](Arrive& other) { other.streams = false; });
  add_if(op.priority > 0, [](Arrive& other) { --other.priority; });
  for (const Turn& turn : smaller_turns(op.turn, block_tokens)) {
    add_if(true, [&](Arrive& other) {
      other.turn = turn;
      std::erase_if(other.images, [&](const Image& image) {
        return image.position + image.tokens > turn.prompt.size();
      });
    });
  }
  return all;
}

std::vector<Operation> quicker(const Delay& op) {
  using device::Pace;
  std::vector<Operation> all;
  for (const auto kind : {&Pace::kernels, &Pace::downloads, &Pace::uploads, &Pace::threads}) {
    for (const int32_t turns : {0, op.pace.*kind / 2}) {
      if (turns < op.pace.*kind) std::get<Delay>(all.emplace_back(op)).pace.*kind = turns;
    }
  }
  return all;
}

std::vector<Operation> smaller(const Operation& operation, int32_t block_tokens) {
  if (const auto* arrive = std::get_if<Arrive>(&operation))
    return smaller_arrivals(*arrive, block_tokens);
  std::vector<Operation> all;
  if (const auto* extend = std::get_if<Extend>(&operation)) {
    for (const Turn& turn : smaller_turns(extend->turn, block_tokens))
      all.emplace_back(Extend{extend->request, turn});
  }
  if (const auto* step = std::get_if<Step>(&operation); step != nullptr && step->count > 1) {
    all = {Step{step->count / 2, step->side}, Step{step->count - 1, step->side}};
  }
  if (const auto* delay = std::get_if<Delay>(&operation)) return quicker(*delay);
  return all;
}

class Shrinker {
 public:
  Shrinker(History history, const search::FailsAfter<History>& fails_after,
           const search::HasTime& has_time)
      : best_(std::move(history)), fails_after_(fails_after), has_time_(has_time) {}

  History finish() {
    while (std::exchange(has_shrunk_, false) && has_time_()) {
      properties::drop_by_halving([&] { return best_.operations.size(); },
                                  [&](size_t first, size_t count) {
                                    return keeps(properties::without(best_, first, count));
                                  },
                                  has_time_);
      shrink_pool();
      drop_requests();
      for (size_t at = best_.operations.size(); at-- > 0;) shrink_operation(at);
    }
    return best_;
  }

 private:
  bool keeps(History candidate) {
    candidate = tidied(std::move(candidate));
    if (!has_time_() || !tried_.insert(to_json_lines(candidate)).second) return false;
    const std::optional<int64_t> operations = fails_after_(candidate);
    if (!operations) return false;
    candidate.operations.resize(*operations);
    best_ = std::move(candidate);
    has_shrunk_ = true;
    return true;
  }

  // With fewer requests the pressure goes too, unless the pool shrinks with them.
  void drop_requests() {
    for (size_t at = best_.operations.size(); at-- > 0;) {
      if (at >= best_.operations.size() || !std::holds_alternative<Arrive>(best_.operations[at]))
        continue;
      History candidate = properties::without(best_, at, 1);
      candidate.sizes.spare_blocks = 0;
      keeps(candidate);
    }
  }

  void shrink_pool() {
    History candidate = best_;
    for (const int32_t spare : {0, best_.sizes.spare_blocks / 2}) {
      candidate.sizes.spare_blocks = spare;
      if (spare == best_.sizes.spare_blocks || keeps(candidate)) return;
    }
  }

  void shrink_operation(size_t at) {
    constexpr int32_t kUsualBlockTokens = 64;
    const int32_t block_tokens =
        best_.sizes.block_tokens > 0 ? best_.sizes.block_tokens : kUsualBlockTokens;
    for (bool is_smaller = true; is_smaller && at < best_.operations.size();) {
      is_smaller = std::ranges::any_of(smaller(best_.operations[at], block_tokens),
                                       [&](const Operation& other) {
                                         History candidate = best_;
                                         candidate.operations[at] = other;
                                         return keeps(candidate);
                                       });
    }
  }

  History best_;
  const search::FailsAfter<History>& fails_after_;
  const search::HasTime& has_time_;
  std::set<std::string> tried_;
  bool has_shrunk_ = true;
};

}  // namespace

History shrink(History history, const search::FailsAfter<History>& fails_after,
               const search::HasTime& has_time) {
  return Shrinker(std::move(history), fails_after, has_time).finish();
}

}  // namespace kvproof::engines
