#include "properties/faults/examples/slot_manager.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

namespace kvproof::properties {

SlotManager::SlotManager(const managers::Limits& limits)
    : num_blocks_(limits.num_blocks), slots_(limits.max_requests) {}

managers::Declaration SlotManager::declaration() const {
  return {.groups = {{"ssm", GroupKind::kSsm}},
          .reuses = managers::Reuse::kNothing,
          .hit_alignment = 4};
}

// Takes the idle slot that is most alike, and the best checkpoint of any slot.
std::optional<int32_t> SlotManager::admit(const Request& request) {
  const auto prompt = std::span(request.tokens).first(request.tokens.size() - 1);
  const auto shared_with = [&](const Slot& slot) {
    return static_cast<int32_t>(std::ranges::mismatch(prompt, slot.tokens).in1 - prompt.begin());
  };
  std::pair<int32_t, int32_t> best{0, kNoState};
  for (const Slot& slot : slots_) {
    const auto beyond = slot.checkpoints.upper_bound(shared_with(slot));
    if (beyond != slot.checkpoints.begin())
      best = std::max<decltype(best)>(best, *std::prev(beyond));
  }
  Slot& own = *std::ranges::max_element(
      slots_, {}, [&](const Slot& slot) { return slot.request ? -1 : shared_with(slot); });
  own.tokens.resize(shared_with(own));
  rewind(own.checkpoints, static_cast<int32_t>(own.tokens.size()));
  own.request = request.id;
  own.state = best.second;
  return best.first;
}

void SlotManager::rewind(Checkpoints& checkpoints, int32_t length) const {
  checkpoints.erase(checkpoints.upper_bound(length), checkpoints.end());
}

bool SlotManager::extend(const Request& request, int32_t /*end*/) {
  if (free_blocks(0) == 0) return false;
  slot_of(request).next_state = allocate();
  return true;
}

managers::States SlotManager::states(const Request& request, int32_t /*group*/, int32_t end) {
  const Slot& slot = slot_of(request);
  return {slot.state, {{end, slot.next_state}}};
}

void SlotManager::publish(const Request& request, int32_t end) {
  Slot& slot = slot_of(request);
  if (std::ssize(slot.tokens) < end)
    slot.tokens.assign(request.tokens.begin(), request.tokens.begin() + end);
  slot.checkpoints[end] = slot.next_state;
}

void SlotManager::commit(const Request& request) {
  publish(request, request.computed_tokens);
  Slot& slot = slot_of(request);
  slot.state = std::exchange(slot.next_state, kNoState);
}

void SlotManager::free(const Request& request, managers::Ending /*ending*/) {
  Slot& slot = slot_of(request);
  slot.request.reset();
  slot.state = slot.next_state = kNoState;
}

std::vector<std::vector<int32_t>> SlotManager::tables(const Request& /*request*/) {
  return std::vector<std::vector<int32_t>>(1);
}

int64_t SlotManager::free_blocks(int32_t /*pool*/) {
  return num_blocks_ - std::ssize(held_blocks());
}

SlotManager::Slot& SlotManager::slot_of(const Request& request) {
  return *std::ranges::find(slots_, std::optional(request.id), &Slot::request);
}

std::set<int32_t> SlotManager::held_blocks() const {
  std::set<int32_t> held;
  for (const Slot& slot : slots_) held.insert({slot.state, slot.next_state});
  held.erase(kNoState);
  return held;
}

// Goes round the pool, so the oldest checkpoints are the first to be lost.
int32_t SlotManager::allocate() {
  const std::set<int32_t> held = held_blocks();
  do {
    next_block_ = (next_block_ + 1) % num_blocks_;
  } while (held.contains(next_block_));
  for (Slot& slot : slots_) {
    std::erase_if(slot.checkpoints, [&](const auto& one) { return one.second == next_block_; });
  }
  return next_block_;
}

}  // namespace kvproof::properties
