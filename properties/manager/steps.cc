// How the server runs a batch. Steps run in order on the device, so each is run when it is
// scheduled. Where steps overlap, the manager only hears of it a step later.
#include <algorithm>

#include "properties/manager/aims.h"
#include "properties/manager/declaration.h"
#include "properties/manager/server.h"

namespace kvproof::managers {

using search::raise_to;

void Server::abort_among(std::vector<Row>& rows, std::optional<int64_t> id, const char* situation) {
  Live* live = find(id);
  if (std::erase_if(rows, [&](const Row& row) { return row.live == live; }) == 0) return;
  story_.tell("  ", live->name(), ": ", situation);
  ++reached_[situation];
  unseen_allocations_ += blocks_for(declaration_, live->known_tokens());
  release(*live, Ending::kAborted);
}

void Server::launch(const std::vector<Row>& rows, const Step& step) {
  std::vector<Worker::Placement> placements;
  placements.reserve(rows.size());
  for (const Row& row : rows) {
    placements.push_back(worker_.place(row));
    if (recorder_ != nullptr) recorder_->show_row(row, placements.back());
  }
  if (transfers_) {
    transfers_->before_batch(step_, step, in_flight_.has_value(), [&](int64_t id) -> const Live* {
      return departed_.contains(id) && find(id) == nullptr ? &departed_.at(id) : find(id);
    });
    departed_.clear();
  }
  for (size_t at = 0; at < rows.size(); ++at)
    story_.tell_row(rows[at], placements[at], declaration_);
  worker_.execute(step_, rows, placements, running_);
  for (size_t at = 0; at < rows.size(); ++at) {
    const Row& row = rows[at];
    Live& live = *row.live;
    if (row.is_new) judge_hit(row);
    if (row.is_new && router_) router_->note_hit(row, placements[at].tables[0]);
    if (live.is_decoding) ++reached_["a request decodes"];
    if (declaration_.overlaps) live.request.in_flight_tokens += row.end - row.start;
    live.position = row.kept_end;
    live.right_drafts = 0;
    live.is_decoding = row.samples();
    if (row.samples()) live.certain_tokens = row.kept_end + 1;
    last_busy_step_ = step_;
    if (live.position > live.furthest_position) last_progress_step_ = step_;
    live.furthest_position = std::max(live.furthest_position, live.position);
  }
  constexpr size_t kMany = 128;
  if (running_.size() > kMany) ++reached_[kManyRequests];
  raise_to(sizes_[search::kLiveRequests], std::ssize(running_));
  raise_to(sizes_[search::kWrittenBlocks], worker_.memory(0).written_count());
}

void Server::commit(const Row& row) {
  Live& live = *row.live;
  Request& request = live.request;
  const int32_t kept = row.kept_end;
  if (kept > row.certain_tokens) ++reached_["a draft is accepted"];
  if (kept < row.end) ++reached_["a draft is rejected"];
  if (kept > 1 << 12) ++reached_[kLongContext];
  if (kept > 1 << 16) ++reached_[kLongestContext];
  totals_[kComputedTokens] += kept - row.start;
  raise_to(sizes_[search::kContextTokens], kept);
  request.computed_tokens = kept;
  if (declaration_.overlaps) request.in_flight_tokens -= row.end - row.start;
  request.drafts.clear();
  if (row.samples()) {
    request.tokens.insert(request.tokens.end(), live.script.begin() + live.known_tokens(),
                          live.script.begin() + kept + 1);
    request.is_finished = request.tokens.size() == live.script.size();
  }
  calling("commit", &live, [&] { adapter_.commit(request); });
  promises_.note(
      row, checkpoints_ == nullptr ? std::vector<int32_t>() : calling("checkpoints", &live, [&] {
        return checkpoints_->checkpoints(request);
      }));
}

void Server::complete(const std::vector<Row>& rows) {
  for (const Row& row : rows) commit(row);
  calling("end_step", nullptr, [&] { adapter_.end_step(); });
  for (const Row& row : rows) {
    const Request& request = row.live->request;
    if (!request.is_finished) continue;
    story_.tell("  ", row.live->name(), " finishes",
                request.in_flight_tokens > 0 ? ", with a step in flight" : "");
    ++reached_["a request finishes"];
    if (request.in_flight_tokens > 0) {
      ++reached_["a request finishes with a step in flight"];
      unseen_allocations_ += blocks_for(declaration_, 1);
    }
    release(*row.live, Ending::kFinished);
  }
}

void Server::complete_the_step_in_flight() {
  if (const auto rows = std::exchange(in_flight_, {})) complete(*rows);
}

void Server::apply(const Step& step) {
  story_.tell("step ", ++step_);
  propose_drafts(step);
  calling("begin_step", nullptr, [&] { adapter_.begin_step(); });
  std::vector<Row> rows = manager_ != nullptr ? schedule(step) : take_schedule();
  if (declaration_.aborts_scheduled) {
    abort_among(rows, step.abort_scheduled, "a scheduled request is aborted");
  }
  launch(rows, step);
  if (declaration_.aborts_executing) {
    abort_among(rows, step.abort_executing, "an executing request is aborted");
  }
  if (!declaration_.overlaps) {
    complete(rows);
  } else if (const auto earlier = std::exchange(in_flight_, std::move(rows))) {
    complete(*earlier);
  }
  for (Live* live : running_) live->request.drafts.clear();
  if (transfers_) transfers_->after_batch();
  if (router_) {
    router_->end_step(calling("events", nullptr, [&] { return adapter_.events(); }),
                      worker_.memory(declaration_.groups[0].pool));
  }
}

}  // namespace kvproof::managers
