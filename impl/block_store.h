// The pools and the tree together: what is cached, what can be hit, and what goes to make room.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "impl/block_pool.h"
#include "impl/radix_tree.h"
#include "kvproof/config.h"

namespace kvproof::impl {

// What the manager needs to know of a group.
struct Retention {
  enum class Role : uint8_t { kList, kRider, kRing, kState };

  Role role = Role::kList;
  int32_t pool = 0;
  // Of a list. Every block of a group without a window counts as a sink.
  int32_t sink_blocks = 0;
  int32_t window_tokens = 0;
  std::vector<int32_t> tables;  // Its own, and those of its riders.
};

class BlockStore {
 public:
  using MayPrune = bool (*)(std::span<const BlockId> blocks, int32_t evicted_group);

  struct Match {
    NodeId node = kNoNode;
    int32_t blocks = 0;
  };

  BlockStore(const Config& config, MayPrune may_prune);

  int32_t group_count() const { return static_cast<int32_t>(groups_.size()); }
  const Retention& group(int32_t group) const { return groups_[group]; }
  BlockPool& pool_of(int32_t group) { return pools_[groups_[group].pool]; }
  const std::vector<BlockPool>& pools() const { return pools_; }
  RadixTree& tree() { return tree_; }
  const RadixTree& tree() const { return tree_; }

  // A list's stale ordinals are those from its `sink_blocks` up to this one.
  int32_t stale_end(int32_t group, int32_t history_tokens) const;
  bool is_stale(int32_t group, int32_t ordinal, int32_t history_tokens) const {
    return ordinal >= groups_[group].sink_blocks && ordinal < stale_end(group, history_tokens);
  }

  // The deepest node on the prompt's path from which every group can go on.
  Match match(const Scope& scope, std::span<const Token> prompt) const;

  // Both take a count of blocks for each pool. `make_room` needs `has_room`.
  bool has_room(std::span<const int64_t> needed) const;
  void make_room(std::span<const int64_t> needed);

  void publish(NodeId node, int32_t group, BlockId block, int32_t priority);
  // Takes back the nodes that a commit made and left without a block.
  void prune_if_empty(NodeId node);

 private:
  void evict(BlockPool& pool);
  // Unpublishes a childless node's blocks and detaches it. Returns its parent.
  NodeId drop_leaf(NodeId node);
  bool is_leaf(NodeId node) const;

  int32_t block_tokens_;
  MayPrune may_prune_;
  std::vector<Retention> groups_;
  std::vector<BlockPool> pools_;
  RadixTree tree_;
};

}  // namespace kvproof::impl
