#include <algorithm>
#include <utility>

#include "impl/manager_state.h"

namespace kvproof::impl {
namespace {

RequestView describe(const BlockStore& store, const Request& request) {
  RequestView view{.table_row = request.table_row,
                   .active = request.active,
                   .committing = request.committing(),
                   .committed_tokens = request.committed_tokens,
                   .history_tokens = request.history_tokens,
                   .capacity_tokens = request.capacity_tokens,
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
  return view;
}

void describe(const BlockStore& store, NodeId root, const Scope& scope, CacheView& view) {
  const RadixTree& tree = store.tree();
  std::vector<std::pair<NodeId, Tokens>> pending = {{root, {}}};
  while (!pending.empty()) {
    const auto [parent, above] = std::move(pending.back());
    pending.pop_back();
    for (NodeId node = tree[parent].first_child; node != kNoNode; node = tree[node].next_sibling) {
      Tokens tokens = above;
      tokens.append(tree.codes().decode(tree.tokens(node)));
      std::vector<BlockId>& blocks = view.tree[{tokens, scope}];
      blocks.resize(store.group_count());
      for (int32_t group = 0; group < store.group_count(); ++group) {
        blocks[group] = store.pool_of(group).id_of(tree.blocks(node)[group]);
      }
      pending.emplace_back(node, std::move(tokens));
    }
  }
}

PoolView describe(const BlockPool& pool, Tier tier) {
  return {pool.free_count(tier), pool.eviction_order(tier)};
}

}  // namespace

CacheView describe(const ManagerState& state) {
  const BlockStore& store = state.store;
  CacheView view;
  for (const auto& [id, row] : state.rows) {
    view.requests[RequestId{id}] = describe(store, state.requests[row]);
  }
  for (const auto& [root, scope] : store.tree().roots()) describe(store, root, scope, view);
  for (const BlockPool& pool : store.pools()) {
    view.pools.push_back(describe(pool, Tier::kDevice));
    view.host_pools.push_back(describe(pool, Tier::kHost));
  }
  return view;
}

}  // namespace kvproof::impl
