// The blocks of one pool: which are free, how many requests use each, and the order of eviction.
// Every call takes constant time. A block is queued exactly while it is published and unused.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/operation.h"
#include "kvproof/units.h"

namespace kvproof::impl {

using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;

class BlockPool {
 public:
  struct Block {
    int32_t users = 0;
    NodeId node = kNoNode;  // Where it is published,
    uint8_t group = 0;      // and for which group.
    uint8_t priority = 0;
    BlockId older = kNoBlock;
    BlockId newer = kNoBlock;

    bool is_queued() const { return users == 0 && node != kNoNode; }
  };

  explicit BlockPool(const PoolConfig& config)
      : first_(config.first_block), size_(config.num_blocks - config.first_block) {}

  int32_t free_count() const {
    return size_ - static_cast<int32_t>(blocks_.size() - recycled_.size());
  }
  int32_t queued_count() const { return queued_; }
  const Block& operator[](BlockId id) const { return blocks_[id.value - first_]; }

  // A free block, with one user. There must be one.
  BlockId allocate();
  void hold(BlockId id);
  void release(BlockId id);
  // The block must have a user.
  void publish(BlockId id, NodeId node, int32_t group, int32_t priority);
  void unpublish(BlockId id);

  // The queue must not be empty.
  BlockId next_victim() const;
  std::vector<BlockId> eviction_order() const;

  // The ids ever handed out are [first_id, first_id + issued_count).
  BlockId first_id() const { return BlockId{first_}; }
  int32_t issued_count() const { return static_cast<int32_t>(blocks_.size()); }
  const std::vector<BlockId>& recycled() const { return recycled_; }

 private:
  struct Queue {
    BlockId oldest = kNoBlock;
    BlockId newest = kNoBlock;
  };

  Block& at(BlockId id) { return blocks_[id.value - first_]; }
  void enqueue(BlockId id);
  void dequeue(BlockId id);

  int32_t first_;
  int32_t size_;
  std::vector<Block> blocks_;  // Grows with use, so a vast pool costs nothing up front.
  std::vector<BlockId> recycled_;
  std::array<Queue, kMaxPriority + 1> queues_;
  std::array<uint64_t, 2> occupied_queues_{};
  int32_t queued_ = 0;
};

}  // namespace kvproof::impl
