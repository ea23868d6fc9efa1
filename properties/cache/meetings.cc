#include "properties/cache/meetings.h"

#include <algorithm>

#include "model/operations.h"
#include "properties/histories/history.h"

namespace kvproof::properties {
namespace {

Features used_by_row(const Evidence& e, const Step& step, const StepRow& row) {
  Features used;
  used[kDrafts] = row.draft_tokens > 0;
  used[kItems] = !row.tokens.items().empty();
  used[kOverlap] = !step.settles && model::rows_in_flight(e.model, *row.request).size() > 1;
  used[kContextParallel] = e.config.ranks > 1 && !row.tokens.empty();
  return used;
}

Features used_on_request(const Evidence& e, RequestId id) {
  Features used;
  used[kInjectedFailure] = e.shortage == model::Shortage::kInjected;
  if (!e.result.ok()) return used;
  const auto* create = std::get_if<Create>(&e.operation);
  const auto copies_open_block = [&](const BlockCopy& copy) {
    return is_paged(e.config.groups[copy.group]);
  };
  used[kDrafts] = std::holds_alternative<Accept>(e.operation);
  used[kForks] = std::holds_alternative<Fork>(e.operation);
  used[kPartialReuse] =
      e.result.hit_tokens % e.config.block_tokens != 0 ||
      (!used[kForks] && std::ranges::any_of(e.commands.copies, copies_open_block));
  used[kItems] = create != nullptr && !e.model.requests.at(id).history.items().empty();
  used[kHostTier] = !e.commands.offloads.empty() || !e.commands.onboards.empty();
  used[kOverlap] = !model::rows_in_flight(e.model, id).empty();
  used[kEvents] = !e.commands.events.empty();
  return used;
}

}  // namespace

std::vector<Meeting> Meetings::observe(const Evidence& evidence) {
  std::vector<Meeting> meetings;
  const auto note = [&](RequestId id, Features now) {
    meetings.push_back({now, used_[id] |= now});
  };
  if (const Step* step = evidence.step()) {
    for (const StepRow& row : step->rows) {
      if (row.request) note(*row.request, used_by_row(evidence, *step, row));
    }
  } else if (const std::optional<RequestId> id = request_of(evidence.operation)) {
    if (!evidence.before.requests.contains(*id)) used_.erase(*id);
    note(*id, used_on_request(evidence, *id));
    const auto* fork = std::get_if<Fork>(&evidence.operation);
    if (fork != nullptr && evidence.result.ok()) used_[fork->child] = used_[*id];
  }
  return meetings;
}

}  // namespace kvproof::properties
