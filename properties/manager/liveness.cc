// Whether requests get to their end, once no more arrive.
#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/words.h"
#include "properties/manager/aims.h"
#include "properties/manager/declaration.h"
#include "properties/manager/server.h"

namespace kvproof::managers {
namespace {

// Time for late releases and transfers, and for a scheduler that waits for a fuller batch.
constexpr int32_t kMostIdleSteps = 4 * kMostLateSteps;
constexpr int32_t kMostToldIdleSteps = 2;

Arrive arrival_of(const Live& live) {
  Arrive arrive{
      .request = live.request.id, .scope = live.request.scope, .images = live.request.images};
  arrive.prompt.append(live.request.tokens);
  arrive.output.append(std::span(live.script).subspan(live.request.tokens.size()));
  return arrive;
}

}  // namespace

// Returns whether every request has ended.
bool Server::step_until_stalled() {
  last_busy_step_ = last_progress_step_ = step_;
  while (!lives_.empty()) {
    // After a preemption it may take a step for each token to get back to where it was.
    int64_t recomputed_tokens = 0;
    for (const auto& [id, live] : lives_) recomputed_tokens += live.known_tokens();
    if (step_ - last_busy_step_ >= kMostIdleSteps ||
        step_ - last_progress_step_ >= kMostIdleSteps + 2 * recomputed_tokens) {
      break;
    }
    story_.mute(step_ - last_busy_step_ >= kMostToldIdleSteps);
    apply(Step{});
  }
  story_.mute(false);
  return lives_.empty();
}

Stall Server::stall() {
  Stall stall;
  std::vector<std::string> names;
  int64_t capacity = worker_.capacity(0);
  for (int32_t pool = 1; pool < pool_count(declaration_); ++pool)
    capacity = std::min(capacity, worker_.capacity(pool));
  // A manager may set aside room for the longest request that there can be.
  const bool holds_the_longest = blocks_for(declaration_, limits_.max_model_len) <= capacity;
  for (const auto& [id, live] : lives_) {
    const auto tokens = static_cast<int32_t>(live.script.size());
    names.push_back(
        absl::StrCat(live.name(), " (", live.position, " of ", tokens, " tokens computed)"));
    // A scheduler need not split a prompt.
    const bool fits_a_step = scheduler_ == nullptr || tokens <= limits_.max_step_tokens;
    if (!holds_the_longest || !fits_a_step || 2 * blocks_for(declaration_, tokens) > capacity)
      stall.large_requests.push_back(arrival_of(live));
  }
  const bool is_idle = step_ - last_busy_step_ >= kMostIdleSteps;
  stall.failure = {
      "MGR-11",
      properties::mismatch(
          absl::StrCat(absl::StrJoin(names, ", "), ", with no other request, and ",
                       worker_.free_blocks(0), " of ", worker_.capacity(0), " blocks free"),
          "a step that gets further",
          is_idle ? absl::StrCat("no token ran in ", kMostIdleSteps, " steps")
                  : absl::StrCat("only the same tokens ran again, for ",
                                 step_ - last_progress_step_, " steps"))};
  return stall;
}

void Server::apply(const Finish& /*finish*/) {
  if (lives_.empty()) return;
  // Requests that block each other are kvproof's own doing, where it chooses the batches.
  while (!step_until_stalled()) {
    if (manager_ == nullptr || lives_.size() == 1) throw stall();
    apply(Abort{lives_.rbegin()->first});
  }
  ++reached_[kRunsToItsEnd];
}

}  // namespace kvproof::managers
