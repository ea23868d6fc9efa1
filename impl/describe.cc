#include <utility>

#include "impl/manager_state.h"

namespace kvproof::impl {
namespace {

RequestView describe(const Request& request, int32_t groups) {
  RequestView view{request.table_row,        request.active,         request.committing(),
                   request.committed_tokens, request.history_tokens, request.capacity_tokens};
  for (int32_t group = 0; group < groups; ++group) {
    if (request.live[group] != kNoBlock) {
      view.blocks.push_back({group, kBadBlockOrdinal, request.live[group], request.active});
    }
    for (int32_t index = group; index < std::ssize(request.claims); index += groups) {
      const Claim claim = request.claims[index];
      if (claim.block == kNoBlock) continue;
      view.blocks.push_back({group, Ordinal{index / groups}, claim.block, claim.cell != kNoBlock});
    }
  }
  return view;
}

void describe(const RadixTree& tree, NodeId root, const Scope& scope, CacheView& view) {
  std::vector<std::pair<NodeId, Tokens>> pending = {{root, {}}};
  while (!pending.empty()) {
    const auto [parent, above] = std::move(pending.back());
    pending.pop_back();
    for (NodeId node = tree[parent].first_child; node != kNoNode; node = tree[node].next_sibling) {
      Tokens tokens = above;
      tokens.append(tree.tokens(node));
      view.tree[{tokens, scope}].assign(tree.blocks(node).begin(), tree.blocks(node).end());
      pending.emplace_back(node, std::move(tokens));
    }
  }
}

}  // namespace

CacheView describe(const ManagerState& state) {
  CacheView view;
  for (const auto& [id, row] : state.rows) {
    view.requests[RequestId{id}] = describe(state.requests[row], state.store.group_count());
  }
  const RadixTree& tree = state.store.tree();
  for (const auto& [root, scope] : tree.roots()) describe(tree, root, scope, view);
  for (const BlockPool& pool : state.store.pools()) {
    view.pools.push_back({pool.free_count(), pool.eviction_order()});
  }
  return view;
}

}  // namespace kvproof::impl
