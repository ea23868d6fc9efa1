// How the server comes by a batch: it offers places to a manager, or checks a scheduler's choice.
#include <algorithm>

#include "base/words.h"
#include "properties/manager/declaration.h"
#include "properties/manager/server.h"

namespace kvproof::managers {

using absl::StrCat;
using properties::mismatch;

void Server::propose_drafts(const Step& step) {
  for (Live* live : running_) {
    const int32_t known = live->certain_tokens;
    const int32_t unsampled = static_cast<int32_t>(live->script.size()) - known;
    const int32_t room = limits_.max_model_len - known - live->rejected_in_flight();
    const int32_t count =
        live->is_decoding ? std::min({step.drafts, declaration_.draft_tokens, room}) : 0;
    live->right_drafts = std::max(std::min({step.right_drafts, count, unsampled - 1}), 0);
    for (int32_t draft = 0; draft < count; ++draft) {
      const Token right = draft < unsampled ? live->script[known + draft] : 0;
      const Token wrong = (right ^ 1) == declaration_.vocabulary && right > 1 ? 0 : right ^ 1;
      // The generator's prompts branch in just this way, so a wrong draft may be another's token.
      live->request.drafts.push_back(draft == live->right_drafts ? wrong : right);
    }
  }
}

int32_t Server::chunk_end(const Live& live, int32_t most_tokens) const {
  const int32_t start = live.position;
  const int32_t known = live.certain_tokens;
  const int32_t all = known + static_cast<int32_t>(live.request.drafts.size());
  const int32_t end = std::min(all, start + most_tokens);
  if (end >= known) return end;
  const int32_t alignment = declaration_.chunk_alignment;
  return std::min(std::max(end / alignment, start / alignment + 1) * alignment, known);
}

void Server::take_hit(Live& live, int32_t hit) {
  if (hit < 0 || hit >= live.known_tokens()) {
    throw Broken{"MGR-1",
                 mismatch(StrCat(live.name(), ", which has ", live.known_tokens(), " tokens"),
                          StrCat("a hit of 0 to ", live.known_tokens() - 1), StrCat(hit))};
  }
  live.request.computed_tokens = live.position = hit;
  start_running(live);
}

std::optional<Row> Server::offer(Live& live, int32_t most_tokens, bool preempts) {
  const bool is_new = !live.is_running;
  // A request that reaches the longest length in flight is known to end there.
  if (live.certain_tokens + live.rejected_in_flight() >= limits_.max_model_len &&
      live.request.in_flight_tokens > 0) {
    return {};
  }
  if (is_new) {
    if (std::ssize(running_) >= limits_.max_requests) return {};
    ++totals_[kOperations];
    const auto hit = calling("admit", &live, [&] { return manager_->admit(live.request); });
    if (!hit) {
      live.may_be_remembered |= declaration_.transfers;
      story_.tell("  ", live.name(), " is not admitted");
      ++reached_["an admission is refused"];
      return {};
    }
    take_hit(live, *hit);
  }
  const Row row(live, chunk_end(live, most_tokens) - live.position, is_new);
  const int32_t end = row.end + row.lead_tokens;
  while (true) {
    ++totals_[kOperations];
    if (calling("extend", &live, [&] { return manager_->extend(live.request, end); })) break;
    story_.tell("  ", live.name(), " is refused room for ", row.start, "..", row.end - 1);
    ++reached_[is_new ? "an admission is refused" : "an extension is refused"];
    unseen_allocations_ += blocks_for(declaration_, row.end - row.start);
    if (is_new) release(live, Ending::kPreempted);
    if (is_new || !preempts) return {};
    const auto youngest = std::find_if(running_.rbegin(), running_.rend(), [&](const Live* other) {
      return other->last_step != step_;
    });
    apply(Preempt{(*youngest)->request.id});
    if (!live.is_running) return {};
  }
  live.last_step = step_;
  return row;
}

std::vector<Row> Server::schedule(const Step& step) {
  std::vector<Step::Row> offers = step.rows;
  if (offers.empty()) {
    for (const Live* live : running_) offers.push_back({live->request.id});
    for (const auto& [id, live] : lives_) {
      if (!live.is_running) offers.push_back({id});
    }
  }
  std::vector<Row> rows;
  int32_t budget = std::max(limits_.max_step_tokens, declaration_.chunk_alignment);
  for (const auto [id, most_tokens] : offers) {
    if (budget < declaration_.chunk_alignment) break;
    Live* live = find(id);
    if (live == nullptr || live->last_step == step_) continue;
    if (const auto row = offer(*live, std::min(most_tokens, budget), step.preempts)) {
      rows.push_back(*row);
      budget -= row->end - row->start;
    }
  }
  return rows;
}

std::vector<Row> Server::take_schedule() {
  const auto batch = calling("schedule", nullptr, [&] { return scheduler_->schedule(); });
  const auto live_of = [&](int64_t id) -> Live& {
    Live* live = find(id);
    if (live != nullptr && live->last_step != step_) return *live;
    throw Broken{"MGR-1",
                 StrCat("the batch names r", id, live == nullptr ? ", which is gone" : " twice")};
  };
  for (const int64_t id : batch.preempted) {
    Live& live = live_of(id);
    story_.tell("  ", live.name(), " is preempted");
    ++reached_["a request is preempted"];
    ++totals_[kOperations];
    unseen_allocations_ += blocks_for(declaration_, live.known_tokens());
    stop_running(live);
  }
  std::vector<Row> rows;
  for (const auto [id, start, end] : batch.rows) {
    Live& live = live_of(id);
    const bool is_new = !live.is_running;
    totals_[kOperations] += is_new ? 2 : 1;
    if (is_new) take_hit(live, start);
    live.last_step = step_;
    const int32_t lead = live.rejected_in_flight();
    const int32_t next = live.position + lead;
    const int32_t most =
        std::min(live.certain_tokens + lead + declaration_.draft_tokens, limits_.max_model_len);
    if (start != next || end <= start || end > most) {
      throw Broken{"MGR-1",
                   mismatch(live.name(), StrCat("positions from ", next, " to at most ", most - 1),
                            StrCat(start, "..", int64_t{end} - 1))};
    }
    rows.emplace_back(live, end - start, is_new);
  }
  return rows;
}

void Server::judge_hit(const Row& row) {
  const Live& live = *row.live;
  if (row.start > 0) {
    ++reached_["a prefix is hit"];
    if (row.start > live.request.prompt_tokens)
      ++reached_["a preempted request hits its own output"];
    if (!live.request.images.empty() && live.request.images[0].position < row.start)
      ++reached_["an image is hit"];
    if (row.start % declaration_.groups[0].block_tokens != 0)
      ++reached_["a hit ends inside a block"];
  }
  const int32_t promised = promises_.hit_tokens(live);
  totals_[kPromisedTokens] += promised;
  totals_[kKeptTokens] += std::min(promised, row.start);
  if (promised == 0 || !worker_.has_always_had_room(unseen_allocations_)) return;
  if (transfers_ && transfers_->has_failed()) return;
  ++reached_["a hit is owed"];
  if (row.start >= promised) return;
  throw Broken{"MGR-8",
               mismatch(StrCat(live.name(), ", position ", row.start),
                        StrCat("a hit of at least ", promised, " tokens"), StrCat(row.start))};
}

}  // namespace kvproof::managers
