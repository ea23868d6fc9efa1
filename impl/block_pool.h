// The blocks of one pool: which are free, who uses each, and the order of eviction in each tier.
// Every call takes constant time. A block is queued exactly while it is published and unused.
//
// Requests and nodes name a block by its handle, so that moving it to another tier changes one id.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/operation.h"
#include "kvproof/units.h"

namespace kvproof::impl {

using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;

using Handle = Unit<struct HandleTag, int32_t>;
inline constexpr Handle kNoHandle{-1};

// Arrays are reserved up front, so that a step neither allocates nor moves them. What is not yet
// used takes address space only. Past this many blocks they grow as needed.
inline constexpr int32_t kMostReservedBlocks = 1 << 23;

class BlockPool {
 public:
  struct Block {
    BlockId id = kNoBlock;  // None while the handle is spare.
    int32_t users = 0;
    int32_t pins = 0;       // The users that need it to stay where it is.
    NodeId node = kNoNode;  // Where it is published.
    uint8_t group = 0;
    uint8_t priority = 0;
    Tier tier = Tier::kDevice;
    Handle older = kNoHandle;
    Handle newer = kNoHandle;

    bool is_queued() const { return users == 0 && node != kNoNode; }
    // In use, yet free to go to the host.
    bool is_movable() const { return users > 0 && pins == 0 && tier == Tier::kDevice; }
  };

  explicit BlockPool(const PoolConfig& config);

  int32_t free_count(Tier tier) const { return level(tier).free_count(); }
  int32_t queued_count(Tier tier) const { return level(tier).queued; }
  int32_t movable_count() const { return movable_; }
  // Whether, since the last call, a block that one request holds has become movable through another
  // request's action.
  bool take_shared_became_movable() { return std::exchange(shared_became_movable_, false); }
  const Block& operator[](Handle handle) const { return blocks_[handle.value]; }
  BlockId id_of(Handle handle) const { return handle == kNoHandle ? kNoBlock : (*this)[handle].id; }
  // Every handle, spare ones too, is below this.
  int32_t handle_count() const { return static_cast<int32_t>(blocks_.size()); }

  // A free device block, with one user that pins it. There must be one.
  Handle allocate(int32_t group);
  void hold(Handle handle, bool pins) { count(handle, 1, pins ? 1 : 0); }
  void release(Handle handle, bool pins) { count(handle, -1, pins ? -1 : 0); }
  void set_pin(Handle handle, bool pins) { count(handle, 0, pins ? 1 : -1); }
  // The block must have a user.
  void publish(Handle handle, NodeId node, int32_t priority);
  void unpublish(Handle handle);
  // Moves the block to a free id in the other tier. If it is queued, it goes to the end of the
  // queue there.
  void move(Handle handle);

  // The queue must not be empty.
  Handle next_victim(Tier tier) const;
  std::vector<BlockId> eviction_order(Tier tier) const;

 private:
  struct Queue {
    Handle oldest = kNoHandle;
    Handle newest = kNoHandle;
  };

  // One tier. Ids are issued as needed.
  struct Level {
    int32_t next_id = 0;
    int32_t end_id = 0;
    std::vector<BlockId> recycled;
    std::array<Queue, kMaxPriority + 1> queues;
    std::array<uint64_t, 2> occupied_queues{};
    int32_t queued = 0;

    int32_t free_count() const { return end_id - next_id + static_cast<int32_t>(recycled.size()); }
    BlockId take_id();
  };

  Block& at(Handle handle) { return blocks_[handle.value]; }
  Level& level(Tier tier) { return levels_[static_cast<size_t>(tier)]; }
  const Level& level(Tier tier) const { return levels_[static_cast<size_t>(tier)]; }
  void count(Handle handle, int32_t users, int32_t pins);
  void recycle(Handle handle);
  void enqueue(Handle handle);
  void dequeue(Handle handle);

  std::vector<Block> blocks_;
  std::vector<Handle> spare_handles_;
  std::array<Level, 2> levels_;
  int32_t movable_ = 0;
  bool shared_became_movable_ = false;
};

inline BlockId BlockPool::Level::take_id() {
  if (recycled.empty()) return BlockId{next_id++};
  const BlockId id = recycled.back();
  recycled.pop_back();
  return id;
}

inline Handle BlockPool::allocate(int32_t group) {
  const Handle handle = spare_handles_.empty() ? Handle{handle_count()} : spare_handles_.back();
  spare_handles_.empty() ? blocks_.resize(handle.value + 1) : spare_handles_.pop_back();
  at(handle) = {.id = level(Tier::kDevice).take_id(),
                .users = 1,
                .pins = 1,
                .group = static_cast<uint8_t>(group)};
  return handle;
}

inline void BlockPool::count(Handle handle, int32_t users, int32_t pins) {
  Block& block = at(handle);
  Block changed = block;
  if (changed.is_queued()) dequeue(handle);
  const bool was_movable = changed.is_movable();
  block.users = changed.users += users;
  block.pins = changed.pins += pins;
  if (changed.is_movable() != was_movable) movable_ += was_movable ? -1 : 1;
  if (pins < 0 && changed.is_movable() && changed.users - users > 1) shared_became_movable_ = true;
  if (changed.users > 0) return;
  changed.node != kNoNode ? enqueue(handle) : recycle(handle);
}

inline void BlockPool::publish(Handle handle, NodeId node, int32_t priority) {
  at(handle).node = node;
  at(handle).priority = static_cast<uint8_t>(priority);
}

inline void BlockPool::unpublish(Handle handle) {
  at(handle).node = kNoNode;
  if (at(handle).users > 0) return;
  dequeue(handle);
  recycle(handle);
}

inline void BlockPool::recycle(Handle handle) {
  level(at(handle).tier).recycled.push_back(std::exchange(at(handle).id, kNoBlock));
  spare_handles_.push_back(handle);
}

inline Handle BlockPool::next_victim(Tier tier) const {
  const auto [low, high] = level(tier).occupied_queues;
  return level(tier).queues[low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)].oldest;
}

inline void BlockPool::enqueue(Handle handle) {
  Block& block = at(handle);
  Level& own = level(block.tier);
  Queue& queue = own.queues[block.priority];
  const Handle older = block.older = std::exchange(queue.newest, handle);
  block.newer = kNoHandle;
  if (older == kNoHandle) {
    queue.oldest = handle;
    own.occupied_queues[block.priority / 64] |= uint64_t{1} << (block.priority % 64);
  } else {
    at(older).newer = handle;
  }
  ++own.queued;
}

inline void BlockPool::dequeue(Handle handle) {
  const Block& block = at(handle);
  Level& own = level(block.tier);
  Queue& queue = own.queues[block.priority];
  (block.older == kNoHandle ? queue.oldest : at(block.older).newer) = block.newer;
  (block.newer == kNoHandle ? queue.newest : at(block.newer).older) = block.older;
  if (queue.oldest == kNoHandle) {
    own.occupied_queues[block.priority / 64] &= ~(uint64_t{1} << (block.priority % 64));
  }
  --own.queued;
}

}  // namespace kvproof::impl
