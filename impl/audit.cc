#include <algorithm>

#include "impl/manager_state.h"

namespace kvproof::impl {
namespace {

bool is_dead(const RadixTree::Node& node) { return !node.attached && node.references == 0; }

bool attached_nodes_can_be_found(const RadixTree& tree, int32_t block_tokens) {
  for (NodeId id = 0; id < tree.id_count(); ++id) {
    if (!tree[id].attached || tree.is_root(id)) continue;
    const NodeId parent = tree[id].parent;
    if (!tree[parent].attached || tree.find_child(parent, tree.tokens(id)) != id) return false;
    if (!tree.is_root(parent) && tree[parent].token_count != block_tokens) return false;
  }
  return true;
}

bool blocks_point_back_at_their_nodes(const BlockStore& store) {
  const RadixTree& tree = store.tree();
  for (NodeId id = 0; id < tree.id_count(); ++id) {
    for (int32_t group = 0; group < store.group_count(); ++group) {
      const Handle block = tree.blocks(id)[group];
      if (block != kNoHandle && store.pool_of(group)[block].node != id) return false;
    }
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
    if (is_dead(tree[id])) {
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

bool item_counts_are_right(const ManagerState& state) {
  const RadixTree& tree = state.store.tree();
  const auto is_code = [](Token token) { return token < 0; };
  int64_t holds = 0;
  for (NodeId id = 0; id < tree.id_count(); ++id) {
    if (!is_dead(tree[id])) holds += std::ranges::count_if(tree.tokens(id), is_code);
  }
  for (const auto& [id, row] : state.rows) {
    holds += std::ranges::count_if(state.requests[row].uncommitted(), is_code);
  }
  return holds == tree.codes().hold_count();
}

bool block_counts_are_right(const ManagerState& state, int32_t pool_index) {
  const BlockStore& store = state.store;
  const BlockPool& pool = store.pools()[pool_index];
  std::vector<std::pair<int32_t, int32_t>> users_and_pins(pool.handle_count());
  for (const auto& [id, row] : state.rows) {
    const Request& request = state.requests[row];
    const auto count = [&](int32_t group, Handle block) {
      if (store.group(group).pool != pool_index) return;
      ++users_and_pins[block.value].first;
      users_and_pins[block.value].second += request.active ? 1 : 0;
    };
    request.for_each_block(store.group_count(), count);
    for (const RetiredBlock& one : request.retired) count(one.group, one.block);
  }
  int32_t movable = 0;
  std::array<int32_t, 2> queued{};
  std::array<int32_t, 2> taken{};
  for (Handle handle{0}; handle.value < pool.handle_count(); ++handle.value) {
    const BlockPool::Block& block = pool[handle];
    if (std::pair(block.users, block.pins) != users_and_pins[handle.value]) return false;
    if (block.node != kNoNode && store.tree().blocks(block.node)[block.group] != handle)
      return false;
    movable += block.is_movable() ? 1 : 0;
    queued[static_cast<size_t>(block.tier)] += block.is_queued() ? 1 : 0;
    taken[static_cast<size_t>(block.tier)] += block.users > 0 || block.is_queued() ? 1 : 0;
  }
  return movable == pool.movable_count() && std::ranges::all_of(kTiers, [&](Tier tier) {
           const auto at = static_cast<size_t>(tier);
           return queued[at] == pool.queued_count(tier) &&
                  taken[at] + pool.free_count(tier) ==
                      state.config.pools[pool_index].blocks_in(tier);
         });
}

}  // namespace

std::string_view audit(const ManagerState& state) {
  if (!attached_nodes_can_be_found(state.store.tree(), state.config.block_tokens)) return "TREE-3";
  if (!blocks_point_back_at_their_nodes(state.store)) return "BOOK-1";
  if (!node_counts_are_right(state) || !item_counts_are_right(state)) return "BOOK-1";
  for (int32_t pool = 0; pool < state.config.pool_count(); ++pool) {
    if (!block_counts_are_right(state, pool)) return "BOOK-1";
  }
  return {};
}

}  // namespace kvproof::impl
