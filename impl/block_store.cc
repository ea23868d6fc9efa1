#include "impl/block_store.h"

#include <algorithm>
#include <limits>
#include <numeric>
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
    retention.has_chunks = group.chunk_tokens > 0;
    retention.window_tokens = retention.has_chunks ? group.chunk_tokens : group.window_tokens;
  }
  for (int32_t table = 0; table < config.group_count(); ++table) {
    if (config.groups[table].rides_on.value_or(table) == index) retention.tables.push_back(table);
  }
  return retention;
}

int32_t hit_step_tokens(const Config& config) {
  int32_t step = config.partial_reuse ? 1 : config.block_tokens;
  for (const GroupConfig& group : config.groups) {
    if (has_entries(group.kind)) step = std::lcm(step, group.entry_tokens);
  }
  return step;
}

}  // namespace

BlockStore::BlockStore(const Config& config, MayPrune may_prune, Commands& commands)
    : block_tokens_(config.block_tokens),
      hit_step_tokens_(hit_step_tokens(config)),
      announces_(config.kv_events),
      may_prune_(may_prune),
      commands_(commands),
      pools_(config.pools.begin(), config.pools.end()),
      tree_(config, commands.events) {
  for (int32_t group = 0; group < config.group_count(); ++group) {
    groups_.push_back(retention_of(config, group));
    has_windows_ |= groups_.back().window_tokens > 0;
  }
}

int32_t BlockStore::stale_end(int32_t group, int32_t history_tokens) const {
  const int32_t window_tokens = groups_[group].window_tokens;
  if (window_tokens == 0) return 0;
  if (groups_[group].has_chunks) {
    return kernels::first_in_chunk(history_tokens, window_tokens, block_tokens_).value;
  }
  return kernels::first_in_window(history_tokens, window_tokens, block_tokens_).value;
}

void BlockStore::publish(NodeId node, int32_t group, Handle block, int32_t priority) {
  tree_.blocks(node)[group] = block;
  pool_of(group).publish(block, node, priority);
  if (announces_) announce(KvEvent::Kind::kStored, group, block);
  if (hit_step_tokens_ != block_tokens_ && groups_[group].role == Retention::Role::kList) {
    drop_covered(node, group);
  }
}

// No published block covers another, so the new block covers at most one.
[[gnu::noinline]] void BlockStore::drop_covered(NodeId node, int32_t group) {
  NodeId shorter = node;
  do {
    const std::span<const Token> tokens = tree_.tokens(shorter);
    shorter = tree_.longest_start(tree_[node].parent, tokens.first(tokens.size() - 1));
  } while (shorter != kNoNode && tree_.blocks(shorter)[group] == kNoHandle);
  if (shorter == kNoNode) return;
  unpublish(shorter, group);
  prune_if_empty(shorter);
}

void BlockStore::unpublish(NodeId node, int32_t group) {
  const Handle block = std::exchange(tree_.blocks(node)[group], kNoHandle);
  if (announces_) announce(KvEvent::Kind::kRemoved, group, block);
  pool_of(group).unpublish(block);
}

void BlockStore::prune_if_empty(NodeId node) {
  const auto is_block = [](Handle block) { return block != kNoHandle; };
  while (is_leaf(node) && std::ranges::none_of(tree_.blocks(node), is_block))
    node = drop_leaf(node);
}

// This runs for every new block of a full pool, so all but its rare paths are inlined.
[[gnu::flatten]] void BlockStore::evict_from_device(int32_t pool_index, int64_t needed) {
  const BlockPool& pool = pools_[pool_index];
  while (pool.free_count(Tier::kDevice) < needed && pool.queued_count(Tier::kDevice) > 0) {
    evict_one(pool);
  }
}

void BlockStore::evict_one(const BlockPool& pool) {
  const Handle victim = pool.next_victim(Tier::kDevice);
  if (pool.free_count(Tier::kHost) > 0) return offload(pool[victim].group, victim);
  const Handle hosted = pool.queued_count(Tier::kHost) > 0 ? pool.next_victim(Tier::kHost) : victim;
  drop(pool, pool[hosted].priority <= pool[victim].priority ? hosted : victim);
}

[[gnu::noinline]] void BlockStore::offload(int32_t group, Handle block) {
  const BlockPool& pool = pool_of(group);
  if (pool.free_count(Tier::kHost) == 0) drop(pool, pool.next_victim(Tier::kHost));
  offloads_.push_back({block, move(group, block)});
}

void BlockStore::onboard(int32_t group, Handle block) {
  append_copy(commands_.onboards, move(group, block));
}

void BlockStore::copy(int32_t group, Handle source, Handle destination) {
  const BlockPool& pool = pool_of(group);
  append_copy(commands_.copies, {group, pool.id_of(source), pool.id_of(destination)});
}

void BlockStore::flush_offloads() {
  for (const auto& [block, copy] : offloads_) {
    if (pool_of(copy.group).id_of(block) == copy.destination) append_copy(commands_.offloads, copy);
  }
  offloads_.clear();
}

BlockCopy BlockStore::move(int32_t group, Handle block) {
  BlockPool& pool = pool_of(group);
  const BlockId source = pool.id_of(block);
  if (announces_) announce(KvEvent::Kind::kRemoved, group, block);
  pool.move(block);
  if (announces_) announce(KvEvent::Kind::kStored, group, block);
  return {group, source, pool.id_of(block)};
}

[[gnu::noinline]] void BlockStore::announce(KvEvent::Kind kind, int32_t group, Handle handle) {
  const BlockPool::Block& block = pool_of(group)[handle];
  if (block.node != kNoNode) commands_.events.push_back({kind, block.node, group, block.tier});
}

void BlockStore::append_copy(std::vector<BlockCopy>& list, BlockCopy copy) const {
  for (const int32_t table : groups_[copy.group].tables) {
    list.push_back({table, copy.source, copy.destination});
  }
}

void BlockStore::drop(const BlockPool& pool, Handle victim) {
  NodeId node = pool[victim].node;
  const int32_t group = pool[victim].group;
  unpublish(node, group);

  const Retention& retention = groups_[group];
  if (retention.role == Retention::Role::kList && tree_[node].ordinal < retention.sink_blocks &&
      tree_[node].token_count == block_tokens_) {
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
    if (tree_.blocks(node)[group] != kNoHandle) unpublish(node, group);
  }
  const NodeId parent = tree_[node].parent;
  tree_.detach(node);
  return parent;
}

bool BlockStore::is_leaf(NodeId node) const {
  return tree_[node].attached && !tree_.is_root(node) && tree_[node].first_child == kNoNode;
}

}  // namespace kvproof::impl
