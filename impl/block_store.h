// The pools and the tree together: what is cached, what can be hit, and what goes to make room.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "impl/block_pool.h"
#include "impl/radix_tree.h"
#include "kernels/formulas.h"
#include "kvproof/config.h"

namespace kvproof::impl {

// What the manager needs to know of a group.
struct Retention {
  enum class Role : uint8_t { kList, kRider, kRing, kState };

  Role role = Role::kList;
  int32_t pool = 0;
  // For a group with a block list: how many blocks hold sinks. Without a window, every block does.
  int32_t sink_blocks = 0;
  int32_t window_tokens = 0;  // Or those of a chunk.
  bool has_chunks = false;
  std::vector<int32_t> tables;  // The group's own, and those of groups that ride on it.
};

class BlockStore {
 public:
  using MayPrune = bool (*)(std::span<const Handle> blocks, int32_t evicted_group);

  struct Match {
    NodeId node = kNoNode;  // After the whole blocks; a root if there are none.
    int32_t tokens = 0;
  };

  // Appends its events, and the copies that it is asked for, to `commands`.
  BlockStore(const Config& config, MayPrune may_prune, Commands& commands);

  int32_t group_count() const { return static_cast<int32_t>(groups_.size()); }
  bool has_windows() const { return has_windows_; }
  const Retention& group(int32_t group) const { return groups_[group]; }
  BlockPool& pool_of(int32_t group) { return pools_[groups_[group].pool]; }
  const BlockPool& pool_of(int32_t group) const { return pools_[groups_[group].pool]; }
  std::vector<BlockPool>& pools() { return pools_; }
  const std::vector<BlockPool>& pools() const { return pools_; }
  RadixTree& tree() { return tree_; }
  const RadixTree& tree() const { return tree_; }

  // A list's stale ordinals are those from its `sink_blocks` up to this one.
  int32_t stale_end(int32_t group, int32_t history_tokens) const;
  bool is_stale(int32_t group, int32_t ordinal, int32_t history_tokens) const {
    return ordinal >= groups_[group].sink_blocks && ordinal < stale_end(group, history_tokens);
  }

  bool is_legal_hit(int32_t tokens) const {
    return kernels::tail_tokens(tokens, hit_step_tokens_) == 0;
  }
  // The longest prefix of the prompt from which every group can go on.
  Match match(const Scope& scope, std::span<const Token> prompt) const;
  // The group's block for the prefix that ends with `tail`, less than a block, below `node`.
  Handle find_block(NodeId node, std::span<const Token> tail, int32_t group) const;

  // The new block replaces a shorter one that it covers.
  void publish(NodeId node, int32_t group, Handle block, int32_t priority);
  void unpublish(NodeId node, int32_t group);
  // Prunes nodes that are left without a block.
  void prune_if_empty(NodeId node);

  // Evicts until that many device blocks are free, or until no block is droppable.
  void evict_from_device(int32_t pool, int64_t needed);
  // The block must be movable, and the host must have a free or a droppable block.
  void offload(int32_t group, Handle block);
  // The device must have a free block.
  void onboard(int32_t group, Handle block);
  // Without a source, zeroes the destination.
  void copy(int32_t group, Handle source, Handle destination);
  // Ends an operation. Asks for its offloads, except of blocks that it has evicted since.
  void flush_offloads();

 private:
  struct Offload {
    Handle block;
    BlockCopy copy;
  };

  // How much of `tokens`, less than a block, can be hit below a node that ends at `node_tokens`.
  int32_t match_tail(NodeId node, int32_t node_tokens, std::span<const Token> tokens,
                     std::span<const int32_t> gap_ends) const;
  bool has_passed_gaps(std::span<const int32_t> gap_ends, int32_t tokens) const;
  void evict_one(const BlockPool& pool);
  void drop_covered(NodeId node, int32_t group);
  void drop(const BlockPool& pool, Handle victim);
  // Unpublishes a childless node's blocks and detaches it. Returns its parent.
  NodeId drop_leaf(NodeId node);
  bool is_leaf(NodeId node) const;
  BlockCopy move(int32_t group, Handle block);
  void announce(KvEvent::Kind kind, int32_t group, Handle block);
  // Adds the copy for the group, and for each group that rides on it.
  void append_copy(std::vector<BlockCopy>& list, BlockCopy copy) const;

  int32_t block_tokens_;
  int32_t hit_step_tokens_;  // Every hit is a multiple of this.
  bool announces_;
  bool has_windows_ = false;
  MayPrune may_prune_;
  Commands& commands_;
  std::vector<Retention> groups_;
  std::vector<BlockPool> pools_;
  RadixTree tree_;
  std::vector<Offload> offloads_;
};

}  // namespace kvproof::impl
