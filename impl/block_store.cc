#include "impl/block_store.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/formulas.h"

namespace kvproof::impl {
namespace {

Retention retention_of(const Config& config, int32_t index) {
  const GroupConfig& group = config.groups[index];
  Retention retention{.pool = group.pool, .sink_blocks = std::numeric_limits<int32_t>::max()};
  if (group.rides_on) retention.role = Retention::Role::kRider;
  if (group.kind == GroupKind::kRing) retention.role = Retention::Role::kRing;
  if (group.kind == GroupKind::kSsm) retention.role = Retention::Role::kState;
  if (group.kind == GroupKind::kWindow) {
    retention.sink_blocks =
        kernels::first_after_sinks(group.sink_tokens, config.block_tokens).value;
    retention.window_tokens = group.window_tokens;
  }
  for (int32_t table = 0; table < config.group_count(); ++table) {
    if (config.groups[table].rides_on.value_or(table) == index) retention.tables.push_back(table);
  }
  return retention;
}

}  // namespace

BlockStore::BlockStore(const Config& config, MayPrune may_prune)
    : block_tokens_(config.block_tokens),
      may_prune_(may_prune),
      pools_(config.pools.begin(), config.pools.end()),
      tree_(config.block_tokens, config.group_count()) {
  for (int32_t group = 0; group < config.group_count(); ++group) {
    groups_.push_back(retention_of(config, group));
  }
}

int32_t BlockStore::stale_end(int32_t group, int32_t history_tokens) const {
  const int32_t window_tokens = groups_[group].window_tokens;
  if (window_tokens == 0) return 0;
  return kernels::first_in_window(history_tokens, window_tokens, block_tokens_).value;
}

BlockStore::Match BlockStore::match(const Scope& scope, std::span<const Token> prompt) const {
  Match best;
  // For each window, the end of its last gap. A length serves once the window has passed that.
  absl::InlinedVector<int32_t, 8> gap_ends(groups_.size(), 0);
  NodeId node = tree_.find_root(scope);
  for (int32_t depth = 1; node != kNoNode && std::ssize(prompt) >= block_tokens_; ++depth) {
    node = tree_.find_child(node, prompt.first(block_tokens_));
    if (node == kNoNode) break;
    prompt = prompt.subspan(block_tokens_);
    bool serves = true;
    for (int32_t group = 0; group < group_count(); ++group) {
      const bool missing = tree_.blocks(node)[group] == kNoBlock;
      if (groups_[group].role == Retention::Role::kState) serves &= !missing;
      if (groups_[group].role != Retention::Role::kList) continue;
      if (missing && depth <= groups_[group].sink_blocks) return best;
      if (missing) gap_ends[group] = depth;
      if (gap_ends[group] > 0) serves &= gap_ends[group] <= stale_end(group, depth * block_tokens_);
    }
    if (serves) best = {node, depth};
  }
  return best;
}

bool BlockStore::has_room(std::span<const int64_t> needed) const {
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    if (needed[pool] > pools_[pool].free_count() + pools_[pool].queued_count()) return false;
  }
  return true;
}

void BlockStore::make_room(std::span<const int64_t> needed) {
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    while (pools_[pool].free_count() < needed[pool]) evict(pools_[pool]);
  }
}

void BlockStore::publish(NodeId node, int32_t group, BlockId block, int32_t priority) {
  tree_.blocks(node)[group] = block;
  pool_of(group).publish(block, node, group, priority);
}

void BlockStore::prune_if_empty(NodeId node) {
  const auto is_block = [](BlockId block) { return block != kNoBlock; };
  while (is_leaf(node) && std::ranges::none_of(tree_.blocks(node), is_block))
    node = drop_leaf(node);
}

void BlockStore::evict(BlockPool& pool) {
  const BlockId victim = pool.next_victim();
  NodeId node = pool[victim].node;
  const int32_t group = pool[victim].group;
  tree_.blocks(node)[group] = kNoBlock;
  pool.unpublish(victim);

  const Retention& retention = groups_[group];
  if (retention.role == Retention::Role::kList && tree_[node].ordinal < retention.sink_blocks) {
    // Nothing at or below the node can be hit again. Leaves go first; a path may be very long.
    const NodeId above = tree_[node].parent;
    while (node != above) {
      node = tree_[node].first_child != kNoNode ? tree_[node].first_child : drop_leaf(node);
    }
  }
  while (is_leaf(node) && may_prune_(tree_.blocks(node), group)) node = drop_leaf(node);
}

NodeId BlockStore::drop_leaf(NodeId node) {
  for (int32_t group = 0; group < group_count(); ++group) {
    const BlockId block = std::exchange(tree_.blocks(node)[group], kNoBlock);
    if (block != kNoBlock) pool_of(group).unpublish(block);
  }
  const NodeId parent = tree_[node].parent;
  tree_.detach(node);
  return parent;
}

bool BlockStore::is_leaf(NodeId node) const {
  return tree_[node].attached && !tree_.is_root(node) && tree_[node].first_child == kNoNode;
}

}  // namespace kvproof::impl
