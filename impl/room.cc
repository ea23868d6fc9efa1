#include <algorithm>
#include <numeric>

#include "impl/manager_state.h"

namespace kvproof::impl {
namespace {

int32_t unused_count(const BlockPool& pool, Tier tier) {
  return pool.free_count(tier) + pool.queued_count(tier);
}

void offload_held_blocks(ManagerState& state, int32_t index, int64_t needed) {
  BlockPool& pool = state.store.pools()[index];
  int64_t& until = state.offloaded_until[index];
  if (pool.take_shared_became_movable()) until = 0;
  const auto lacks_room = [&] { return pool.free_count(Tier::kDevice) < needed; };
  for (auto next = state.suspended.lower_bound(until); lacks_room(); ++next) {
    const Request& request = state.requests[next->second];
    // `until` may pass a request that is being resumed, whose blocks are pinned. That is safe,
    // since the request is afterwards off the list, or at its end.
    until = next->first;
    request.for_each_block(state.store.group_count(), [&](int32_t group, Handle block) {
      if (state.store.group(group).pool == index && pool[block].is_movable() && lacks_room()) {
        state.store.offload(group, block);
      }
    });
  }
}

}  // namespace

void ManagerState::list_as_suspended(Request& request, bool is_suspended) {
  if (!config.has_host_tier()) return;
  suspended.erase(request.suspended_at);
  request.suspended_at = ++suspensions;
  if (is_suspended) suspended[request.suspended_at] = request.table_row;
}

Result make_room(ManagerState& state, std::span<const int64_t> needed, int32_t table_rows) {
  if (std::ssize(state.rows) + table_rows > state.config.max_requests) {
    return Result::out_of_memory("every table row is taken");
  }
  const std::vector<BlockPool>& pools = state.store.pools();
  for (size_t index = 0; index < pools.size(); ++index) {
    const BlockPool& pool = pools[index];
    const int32_t movable = std::min(pool.movable_count(), unused_count(pool, Tier::kHost));
    if (needed[index] > unused_count(pool, Tier::kDevice) + movable) {
      return Result::out_of_memory("no room for the new blocks");
    }
  }
  if (std::optional<int64_t>& left = state.allocations_before_failure) {
    *left -= std::reduce(needed.begin(), needed.end(), int64_t{table_rows});
    if (*left < 0) {
      left.reset();
      return Result::out_of_memory("an allocation failed");
    }
  }
  for (int32_t index = 0; index < std::ssize(pools); ++index) {
    const BlockPool& pool = pools[index];
    while (pool.free_count(Tier::kDevice) < needed[index]) {
      pool.queued_count(Tier::kDevice) > 0 ? state.store.evict_from_device(index, needed[index])
                                           : offload_held_blocks(state, index, needed[index]);
    }
  }
  return {};
}

}  // namespace kvproof::impl
