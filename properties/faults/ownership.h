// Managers that lose track of who needs a block.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "properties/faults/wrapper.h"

namespace kvproof::properties {

// A request goes on in the very block that its hit ends in.
struct SharesOpenBlock final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    impl::Request* request = target_of<Resume>(operation);
    const Config& config = state().config;
    // Rings and states must still be made, so only a cache without them can skip the first resume.
    const bool skips =
        request != nullptr && request->history_tokens % config.block_tokens != 0 &&
        std::ranges::all_of(config.groups, [](const GroupConfig& one) { return is_paged(one); });
    const bool had_resumed = skips && std::exchange(request->has_resumed, true);
    const Result result = apply_soundly(operation);
    if (skips && !result.ok()) request->has_resumed = had_resumed;
    return result;
  }
};

// A request that is aborted in flight gives up its blocks at once.
struct FreesBlocksInFlight final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    impl::Request* request = target_of<Close>(operation);
    if (request != nullptr && request->retired.empty()) request->unsettled_steps = 0;
    return apply_soundly(operation);
  }
};

// The blocks that a resize took before one allocation failed have no owner.
struct LosesBlocksOnFailure final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    const std::optional<int64_t> taken = state().allocations_before_failure;
    const Result result = apply_soundly(operation);
    const bool has_struck = taken && !state().allocations_before_failure;
    if (!has_struck || !std::holds_alternative<Resize>(operation)) return result;
    impl::BlockPool& pool = state().store.pool_of(0);
    for (int64_t count = 0; count < *taken && pool.free_count(Tier::kDevice) > 0; ++count)
      pool.allocate(0);
    return result;
  }
};

// Before it allocates, a resize lets go of the blocks that would be stale if all that is scheduled
// had settled and been accepted.
struct FreesBehindScheduledTokens final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    impl::Request* request = target_of<Resize>(operation);
    const Result result = apply_soundly(operation);
    if (!result.ok() || request == nullptr) return result;
    impl::BlockStore& store = state().store;
    const int32_t scheduled = request->history_tokens + request->ahead_tokens;
    const int32_t committed_blocks = request->committed_tokens / state().config.block_tokens;
    for (int32_t index = 0; index < std::ssize(request->claims); ++index) {
      const int32_t ordinal = index / store.group_count();
      const int32_t group = index % store.group_count();
      impl::Claim& claim = request->claims[index];
      if (claim.cell == kNoBlock || !store.is_stale(group, ordinal, scheduled)) continue;
      claim.cell = kNoBlock;
      state().commands.table_updates.push_back(
          {group, request->table_row, Ordinal{ordinal}, kNoBlock});
      if (request->committing() && ordinal >= committed_blocks) continue;
      store.pool_of(group).release(std::exchange(claim.block, impl::kNoHandle), true);
    }
    return result;
  }
};

// Keeps for a chunked group what a sliding window of the chunk's size would need.
class TakesChunksForWindows final : public Wrapper {
 public:
  explicit TakesChunksForWindows(const Config& config) : Wrapper(with_windows(config)) {}

 private:
  static Config with_windows(Config config) {
    for (GroupConfig& group : config.groups) {
      if (group.chunk_tokens > 0) group.window_tokens = std::exchange(group.chunk_tokens, 0);
    }
    return config;
  }
};

// A commit that finds its tokens cached counts itself as that block's user, and leaves it queued.
struct PinsWithoutDequeuing final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    if (!std::holds_alternative<Commit>(operation)) return apply_soundly(operation);
    const std::vector<Droppable> before = droppable_blocks();
    const Result result = apply_soundly(operation);
    for (const auto& [handle, was] : before) {
      impl::BlockPool& pool = state().store.pool_of(was.group);
      if (pool[handle].users == 0) continue;
      pool.release(handle, true);
      // The pool has no way to count a user behind its queue's back.
      auto& block = const_cast<impl::BlockPool::Block&>(pool[handle]);
      block.users = block.pins = 1;
    }
    return result;
  }
};

// A node that goes with its attention blocks leaves its snapshot in the eviction queue.
struct KeepsPrunedSnapshotQueued final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    const std::vector<Droppable> before = droppable_blocks();
    const Result result = apply_soundly(operation);
    for (const auto& [handle, was] : before) {
      if (state().config.groups[was.group].kind != GroupKind::kSsm) continue;
      impl::BlockPool& pool = state().store.pool_of(was.group);
      // One that was evicted for its own sake has a new use by now.
      const bool was_pruned =
          pool[handle].id == kNoBlock && !state().store.tree()[was.node].attached;
      if (!was_pruned || pool.free_count(Tier::kDevice) == 0) continue;
      const impl::Handle again = pool.allocate(was.group);
      pool.publish(again, was.node, was.priority);
      pool.release(again, true);
    }
    return result;
  }
};

// A resume goes group by group, so one group allocates before the later ones' blocks are pinned.
class PinsGroupByGroup final : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    impl::Request* request = target_of<Resume>(operation);
    if (request == nullptr || request->active) return apply_soundly(operation);
    const int32_t last = last_group_to_allocate(*request);
    // The sound resume pins every block first. For the later groups, this takes that back.
    const auto pin_later_groups = [&](bool pins) {
      request->for_each_block(state().config.group_count(), [&](int32_t group, impl::Handle block) {
        if (group > last) state().store.pool_of(group).set_pin(block, pins);
      });
      std::ranges::fill(state().offloaded_until, 0);
    };
    pin_later_groups(false);
    const bool recounts = std::exchange(state().config.deep_checks, false);
    const Result result = apply_soundly(operation);
    state().config.deep_checks = recounts;
    pin_later_groups(true);
    return result;
  }

 private:
  int32_t last_group_to_allocate(const impl::Request& request) {
    const Config& config = state().config;
    const bool has_open_block = request.history_tokens % config.block_tokens != 0;
    int32_t last = -1;
    for (int32_t group = 0; group < config.group_count() && !request.has_resumed; ++group) {
      if (has_open_block || !is_paged(config.groups[group])) last = group;
    }
    request.for_each_block(config.group_count(), [&](int32_t group, impl::Handle block) {
      if (state().store.pool_of(group)[block].tier == Tier::kHost) last = std::max(last, group);
    });
    return last;
  }
};

}  // namespace kvproof::properties
