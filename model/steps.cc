// How a history grows: a step is scheduled, settles, and has its drafts accepted or not. Only the
// history decides what is stale, so nothing is given up for tokens that may not stand.
#include <algorithm>
#include <set>
#include <utility>

#include "model/blocks.h"
#include "model/operations.h"

namespace kvproof::model {
namespace {

Result check_row(const Cache& cache, RequestId id, const StepRow& row) {
  if (!cache.requests.contains(id)) return refuse("no such request");
  const Request& request = cache.requests.at(id);
  if (!request.active) return refuse("the request is suspended");
  if (request.leaving != Leaving::kNo) return refuse("the request is leaving");
  if (has_drafts(cache, id)) return refuse("its drafts await accept");
  // Drafts follow at least one token that is certain.
  const int32_t most_drafts = std::clamp(row.tokens.size() - 1, 0, cache.config.draft_tokens);
  if (row.draft_tokens < 0 || row.draft_tokens > most_drafts) return refuse("too many drafts");
  const int32_t first = request.history.size() + count_tokens_ahead(cache, id);
  if (row.tokens.size() > request.capacity_tokens - first) {
    return refuse("the tokens exceed the capacity");
  }
  return {};
}

void settle_row(Cache& cache, RequestId id, const StepRow& row) {
  Request& request = cache.requests.at(id);
  for (auto& [place, steps] : request.readers) --steps;
  release(cache, request, [&](Place at) { return at.is_retired() && request.readers.at(at) == 0; });
  std::erase_if(request.readers, [](const auto& retired) { return retired.second == 0; });
  const int32_t certain = row.tokens.size() - row.draft_tokens;
  request.history.append(row.tokens.slice(0, certain));
  request.drafts = row.tokens.slice(certain, row.tokens.size());
  release_stale_blocks(cache, request);
  // With another step in flight, these put it off again.
  const Leaving leaving = std::exchange(request.leaving, Leaving::kNo);
  if (leaving == Leaving::kSuspend) run(cache, request, Suspend{id});
  if (leaving == Leaving::kClose) run(cache, request, Close{id});
}

}  // namespace

std::vector<StepRow> rows_in_flight(const Cache& cache, RequestId id) {
  std::vector<StepRow> rows;
  for (const std::vector<StepRow>& step : cache.unsettled_steps) {
    const auto row = std::ranges::find(step, id, &StepRow::request);
    if (row != step.end()) rows.push_back(*row);
  }
  return rows;
}

Tokens tokens_ahead(const Cache& cache, RequestId id) {
  Tokens tokens = cache.requests.at(id).drafts;
  for (const StepRow& row : rows_in_flight(cache, id)) tokens.append(row.tokens);
  return tokens;
}

int32_t count_tokens_ahead(const Cache& cache, RequestId id) {
  int32_t count = cache.requests.at(id).drafts.size();
  for (const std::vector<StepRow>& step : cache.unsettled_steps) {
    for (const StepRow& row : step) count += row.request == id ? row.tokens.size() : 0;
  }
  return count;
}

bool has_drafts(const Cache& cache, RequestId id) {
  const std::vector<StepRow> rows = rows_in_flight(cache, id);
  return rows.empty() ? !cache.requests.at(id).drafts.empty() : rows.back().draft_tokens > 0;
}

Result run(Cache& cache, const Step& step) {
  if (std::ssize(cache.unsettled_steps) >= (step.settles ? 1 : kMaxUnsettledSteps)) {
    return refuse("an earlier step has not settled");
  }
  std::set<RequestId> seen;
  for (const StepRow& row : step.rows) {
    if (!row.request) continue;
    if (!seen.insert(*row.request).second) return refuse("a request has two rows");
    if (const Result result = check_row(cache, *row.request, row); !result.ok()) return result;
  }
  cache.unsettled_steps.push_back(step.rows);
  return step.settles ? run(cache, Settle{}) : Result{};
}

Result run(Cache& cache, const Settle& /*settle*/) {
  if (cache.unsettled_steps.empty()) return refuse("no step is scheduled");
  const std::vector<StepRow> rows = std::move(cache.unsettled_steps.front());
  cache.unsettled_steps.pop_front();
  for (const StepRow& row : rows) {
    if (row.request) settle_row(cache, *row.request, row);
  }
  return {};
}

Result run(Cache& cache, Request& request, const Accept& accept) {
  const int32_t count = accept.draft_tokens;
  if (!request.active) return refuse("the request is suspended");
  if (request.drafts.empty()) return refuse("no drafts have settled");
  if (count < 0 || count > request.drafts.size()) return refuse("not that many drafts");
  request.history.append(std::exchange(request.drafts, {}).slice(0, count));
  // The state after the last accepted draft becomes the live one. Rings and lists need nothing:
  // what rejected drafts wrote lies past the history, and will be written again.
  for (const int32_t group : groups_of_kind(cache.config, GroupKind::kSsm)) {
    std::swap(request.blocks.at({kBadBlockOrdinal, group}),
              request.blocks.at({kBadBlockOrdinal, group, count}));
  }
  release_stale_blocks(cache, request);
  return {};
}

}  // namespace kvproof::model
