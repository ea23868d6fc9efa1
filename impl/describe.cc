#include <algorithm>
#include <utility>

#include "impl/manager_state.h"

namespace kvproof::impl {
namespace {

void describe(const BlockStore& store, const Request& request, RequestView& view) {
  view.blocks.clear();
  view = {.table_row = request.table_row,
          .active = request.active,
          .committing = request.committing(),
          .committed_tokens = request.committed_tokens,
          .history_tokens = request.history_tokens,
          .capacity_tokens = request.capacity_tokens,
          .blocks = std::move(view.blocks),
          .ahead_tokens = request.ahead_tokens,
          .has_resumed = request.has_resumed};
  const int32_t groups = store.group_count();
  view.blocks.reserve(request.live.size() + request.claims.size() + request.retired.size());
  auto live = request.live.begin();
  for (int32_t group = 0; group < groups; ++group) {
    const BlockPool& pool = store.pool_of(group);
    for (; live != request.live.end() && live->group == group; ++live) {
      view.blocks.push_back(
          {group, kBadBlockOrdinal, live->draft, pool.id_of(live->block), request.active});
    }
    for (int32_t index = group; index < std::ssize(request.claims); index += groups) {
      const auto [block, cell] = request.claims[index];
      if (block == kNoHandle) continue;
      view.blocks.push_back(
          {group, Ordinal{index / groups}, 0, pool.id_of(block), cell != kNoBlock});
    }
  }
  for (const RetiredBlock& one : request.retired) {
    view.blocks.push_back(
        {one.group, Ordinal{one.ordinal}, kRetired, store.pool_of(one.group).id_of(one.block)});
  }
  if (!request.retired.empty()) std::ranges::sort(view.blocks);
}

void describe(const BlockStore& store, NodeId root, const Scope& scope, CacheView& view) {
  const RadixTree& tree = store.tree();
  const Tokens none;
  std::vector<std::pair<NodeId, const Tokens*>> pending = {{root, &none}};
  while (!pending.empty()) {
    const auto [parent, above] = pending.back();
    pending.pop_back();
    for (NodeId node = tree[parent].first_child; node != kNoNode; node = tree[node].next_sibling) {
      Prefix prefix{*above, scope};
      prefix.tokens.append(tree.codes().decode(tree.tokens(node)));
      auto& [key, blocks] = *view.tree.try_emplace(std::move(prefix), store.group_count()).first;
      for (int32_t group = 0; group < store.group_count(); ++group) {
        blocks[group] = store.pool_of(group).id_of(tree.blocks(node)[group]);
      }
      pending.emplace_back(node, &key.tokens);
    }
  }
}

PoolView describe(const BlockPool& pool, Tier tier) {
  return {pool.free_count(tier), pool.eviction_order(tier)};
}

}  // namespace

void describe_requests(const ManagerState& state, CacheView& view) {
  std::erase_if(view.requests,
                [&](const auto& old) { return !state.rows.contains(old.first.value); });
  for (const auto& [id, row] : state.rows)
    describe(state.store, state.requests[row], view.requests[RequestId{id}]);
}

void describe_blocks(const ManagerState& state, CacheView& view) {
  const BlockStore& store = state.store;
  view.tree.clear();
  view.pools.clear();
  view.host_pools.clear();
  for (const auto& [root, scope] : store.tree().roots()) describe(store, root, scope, view);
  for (const BlockPool& pool : store.pools()) {
    view.pools.push_back(describe(pool, Tier::kDevice));
    view.host_pools.push_back(describe(pool, Tier::kHost));
  }
}

CacheView describe(const ManagerState& state) {
  CacheView view;
  describe_requests(state, view);
  describe_blocks(state, view);
  return view;
}

}  // namespace kvproof::impl
