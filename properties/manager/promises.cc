#include "properties/manager/promises.h"

#include "base/words.h"
#include "properties/manager/declaration.h"

namespace kvproof::managers {
namespace {

uint64_t key_of(const Live& live, int32_t length) {
  return absl::HashOf(live.digests[length], live.scope_digest(length));
}

}  // namespace

void Promises::note(const Row& row, const std::vector<int32_t>& checkpoints) {
  const Live& live = *row.live;
  const int32_t computed = live.request.computed_tokens;
  if (declaration_.reuses == Reuse::kFinishedPrompts && live.request.is_finished) {
    promise(live, 0, live.request.prompt_tokens, kMostLateSteps);
  }
  for (const int32_t length : checkpoints) {
    if (length < 1 || length > computed) {
      throw Broken{"MGR-8", properties::mismatch(live.name(),
                                                 absl::StrCat("checkpoints from 1 to ", computed),
                                                 absl::StrCat("one at ", length))};
    }
    promise(live, length - 1, length);
  }
  if (declaration_.reuses != Reuse::kComputedTokens) return;
  if (!has_group(declaration_, GroupKind::kSsm)) {
    promise(live, row.start, computed);
  } else if (!row.has_drafts()) {
    promise(live, computed - 1, computed);
  }
}

void Promises::promise(const Live& live, int32_t after, int32_t up_to, int32_t late_steps) {
  const int32_t step = declaration_.hit_alignment;
  for (int32_t length = up_to / step * step; length > after; length -= step) {
    due_steps_.try_emplace(key_of(live, length), live.last_step + 1 + late_steps);
  }
}

int32_t Promises::longest(const Live& live, int32_t limit) const {
  const int32_t step = declaration_.hit_alignment;
  int32_t length = std::max(limit, 0) / step * step;
  for (; length > 0; length -= step) {
    const auto due = due_steps_.find(key_of(live, length));
    if (due != due_steps_.end() && due->second <= live.last_step) break;
  }
  return length;
}

int32_t Promises::hit_tokens(const Live& live) const {
  return longest(live, longest(live, live.known_tokens() - 1) - declaration_.hold_back_tokens);
}

}  // namespace kvproof::managers
