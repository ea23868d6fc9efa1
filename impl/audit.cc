#include <algorithm>

#include "impl/manager_state.h"

namespace kvproof::impl {
namespace {

bool attached_nodes_can_be_found(const RadixTree& tree) {
  for (NodeId id = 0; id < tree.id_count(); ++id) {
    if (!tree[id].attached || tree.is_root(id)) continue;
    const NodeId parent = tree[id].parent;
    if (!tree[parent].attached || tree.find_child(parent, tree.tokens(id)) != id) return false;
  }
  return true;
}

bool node_counts_are_right(const ManagerState& state) {
  const RadixTree& tree = state.store.tree();
  std::vector<int32_t> references(tree.id_count());
  for (const auto& [id, row] : state.rows) {
    if (state.requests[row].committing()) ++references[state.requests[row].cursor];
  }
  int32_t dead = 0;
  for (NodeId id = 0; id < tree.id_count(); ++id) {
    if (!tree[id].attached && tree[id].references == 0) {
      ++dead;
    } else if (!tree.is_root(id)) {
      ++references[tree[id].parent];
    }
  }
  for (NodeId id = 0; id < tree.id_count(); ++id) {
    if (references[id] != tree[id].references) return false;
  }
  return dead == tree.dead_count();
}

bool block_counts_are_right(const ManagerState& state, int32_t pool_index) {
  const BlockStore& store = state.store;
  const BlockPool& pool = store.pools()[pool_index];
  const int32_t groups = store.group_count();
  std::vector<int32_t> users(pool.issued_count());
  const auto count = [&](int32_t group, BlockId block) {
    if (block != kNoBlock && store.group(group).pool == pool_index) {
      ++users[block.value - pool.first_id().value];
    }
  };
  for (const auto& [id, row] : state.rows) {
    const Request& request = state.requests[row];
    for (int32_t group = 0; group < groups; ++group) count(group, request.live[group]);
    for (int32_t at = 0; at < std::ssize(request.claims); ++at) {
      count(at % groups, request.claims[at].block);
    }
  }
  int32_t queued = 0;
  int32_t unused = 0;
  for (int32_t index = 0; index < pool.issued_count(); ++index) {
    const BlockId id{pool.first_id().value + index};
    const BlockPool::Block& block = pool[id];
    if (block.users != users[index]) return false;
    if (block.node != kNoNode && store.tree().blocks(block.node)[block.group] != id) return false;
    if (block.users == 0) ++(block.node == kNoNode ? unused : queued);
  }
  return queued == pool.queued_count() && unused == std::ssize(pool.recycled());
}

}  // namespace

std::string_view audit(const ManagerState& state) {
  if (!attached_nodes_can_be_found(state.store.tree())) return "TREE-3";
  if (!node_counts_are_right(state)) return "BOOK-1";
  for (int32_t pool = 0; pool < state.config.pool_count(); ++pool) {
    if (!block_counts_are_right(state, pool)) return "BOOK-1";
  }
  return {};
}

}  // namespace kvproof::impl
