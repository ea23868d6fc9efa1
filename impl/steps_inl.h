// How a history grows in BasicCacheManager: schedule, settle and accept.
#pragma once

#include <algorithm>
#include <utility>

#include "impl/cache_manager.h"
#include "kernels/formulas.h"

namespace kvproof::impl {

template <class Rules>
inline Result BasicCacheManager<Rules>::check_row(const Request* request,
                                                  const ScheduledRow& row) const {
  const int64_t count = std::ssize(row.tokens.tokens);
  if (request == nullptr) return Result::broken_precondition("no such request");
  if (request->is_in_batch) return Result::broken_precondition("a request has two rows");
  if (!request->active) return Result::broken_precondition("the request is suspended");
  if (request->leave != Leave::kNo) return Result::broken_precondition("the request is leaving");
  if (request->draft_tokens > 0) return Result::broken_precondition("its drafts await accept");
  if (row.draft_tokens != 0 && (row.draft_tokens < 0 || row.draft_tokens >= count ||
                                row.draft_tokens > state_.config.draft_tokens)) {
    return Result::broken_precondition("too many drafts");
  }
  if (count > request->capacity_tokens - request->history_tokens - request->ahead_tokens) {
    return Result::broken_precondition("the tokens exceed the capacity");
  }
  return {};
}

template <class Rules>
[[gnu::flatten]] Result BasicCacheManager<Rules>::plan_batch(std::span<const ScheduledRow> rows,
                                                             size_t most_unsettled) {
  if (unsettled_count_ >= most_unsettled) {
    return Result::broken_precondition("an earlier step has not settled");
  }
  std::vector<BatchRow>& batch = state_.commands.batch;
  const size_t newest = unsettled_count_ == 0 ? 0 : oldest_step_ + unsettled_count_ - 1;
  const std::vector<BatchRow>& last = unsettled_steps_[newest % kMaxUnsettledSteps];
  Result result;
  for (const ScheduledRow& row : rows) {
    const auto count = static_cast<int32_t>(row.tokens.tokens.size());
    if (!row.request) {
      batch.push_back({.token_count = count});
      continue;
    }
    // Most rows are where they were in the last batch, and need no lookup.
    const int32_t guess = batch.size() < last.size() ? last[batch.size()].table_row : kPaddingRow;
    Request* request = guess == kPaddingRow ? nullptr : &state_.requests[guess];
    if (request == nullptr || !request->active || request->id != *row.request) {
      request = find(*row.request);
    }
    result = check_row(request, row);
    if (!result.ok()) break;
    request->is_in_batch = true;
    batch.emplace_back() = {request->table_row,
                            Position{request->history_tokens + request->ahead_tokens}, count,
                            row.draft_tokens};
  }
  for (size_t index = 0; index < batch.size(); ++index) {
    if (batch[index].table_row == kPaddingRow) continue;
    Request& request = state_.requests[batch[index].table_row];
    request.is_in_batch = false;
    if (!result.ok()) continue;
    ++request.unsettled_steps;
    request.ahead_tokens += batch[index].token_count;
    request.draft_tokens = batch[index].draft_tokens;
    if (request.committing()) store_.tree().codes().append(request.tail, rows[index].tokens);
  }
  if (result.ok()) {
    unsettled_steps_[(oldest_step_ + unsettled_count_++) % kMaxUnsettledSteps] = batch;
  } else {
    batch.clear();
  }
  return result;
}

// Moves tokens from ahead of the history into it, and lets go of what that makes stale.
template <class Rules>
inline void BasicCacheManager<Rules>::advance(Request& request, int32_t tokens) {
  request.ahead_tokens -= tokens;
  request.history_tokens += tokens;
  if (store_.has_windows()) leave_stale_blocks(request, tokens);
}

template <class Rules>
void BasicCacheManager<Rules>::leave_stale_blocks(Request& request, int32_t tokens) {
  collect_stale(request, 0, kMaxModelLen, request.history_tokens - tokens);
  for (const Place place : collected_) unlock(request, place, claim(request, place).block);
  if (request.committing()) {
    std::erase_if(collected_, [&](Place place) {
      return place.ordinal >= kernels::whole_blocks(request.committed_tokens, block_tokens_);
    });
  }
  release_collected(request);
}

// Called when one more step of the request has settled.
template <class Rules>
void BasicCacheManager<Rules>::release_retired(Request& request) {
  std::ranges::sort(request.retired, {},
                    [](const RetiredBlock& one) { return std::pair(-one.ordinal, one.group); });
  for (RetiredBlock& one : request.retired) {
    if (--one.readers == 0) store_.pool_of(one.group).release(one.block, true);
  }
  std::erase_if(request.retired, [](const RetiredBlock& one) { return one.readers == 0; });
}

template <class Rules>
void BasicCacheManager<Rules>::settle_batch() {
  for (const BatchRow& row : unsettled_steps_[oldest_step_]) {
    if (row.table_row == kPaddingRow) continue;
    Request& request = state_.requests[row.table_row];
    --request.unsettled_steps;
    if (!request.retired.empty()) release_retired(request);
    advance(request, row.token_count - row.draft_tokens);
    if (request.leave != Leave::kNo) leave(request, request.leave);
  }
  // An engine that never overlaps steps keeps to one vector.
  oldest_step_ = --unsettled_count_ == 0 ? 0 : (oldest_step_ + 1) % kMaxUnsettledSteps;
}

template <class Rules>
Result BasicCacheManager<Rules>::schedule(std::span<const ScheduledRow> rows) {
  return operate([&] { return plan_batch(rows, kMaxUnsettledSteps); });
}

template <class Rules>
Result BasicCacheManager<Rules>::settle() {
  return operate([&] {
    if (unsettled_count_ == 0) return Result::broken_precondition("no step is scheduled");
    settle_batch();
    return Result{};
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::step(std::span<const ScheduledRow> rows) {
  return operate([&] {
    const Result result = plan_batch(rows, 1);
    if (result.ok()) settle_batch();
    return result;
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::accept(RequestId id, int32_t draft_tokens) {
  return operate_on_active(id, [&](Request& request) {
    if (request.draft_tokens == 0 || request.unsettled_steps > 0) {
      return Result::broken_precondition("no drafts have settled");
    }
    if (draft_tokens < 0 || draft_tokens > request.draft_tokens) {
      return Result::broken_precondition("not that many drafts");
    }
    const int32_t rejected = std::exchange(request.draft_tokens, 0) - draft_tokens;
    request.ahead_tokens -= rejected;
    if (request.committing()) {
      store_.tree().codes().release(request.uncommitted().last(rejected));
      request.tail.resize(request.tail.size() - rejected);
    }
    // No state is copied: the last accepted draft's block trades places with the live one.
    for (size_t at = 0; at < request.live.size() && draft_tokens > 0; ++at) {
      LiveBlock& kept = request.live[at];
      if (kept.draft != draft_tokens) continue;
      LiveBlock& live = request.live[at - draft_tokens];
      relock(request, {kBadBlockOrdinal.value, live.group}, live.block, kept.block);
      relock(request, {kBadBlockOrdinal.value, kept.group, kept.draft}, kept.block, live.block);
      std::swap(live.block, kept.block);
    }
    advance(request, draft_tokens);
    return Result{};
  });
}

}  // namespace kvproof::impl
