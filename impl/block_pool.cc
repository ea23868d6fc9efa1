#include "impl/block_pool.h"

#include <bit>

namespace kvproof::impl {

BlockId BlockPool::allocate() {
  if (recycled_.empty()) {
    blocks_.push_back({.users = 1});
    return BlockId{first_ + issued_count() - 1};
  }
  const BlockId id = recycled_.back();
  recycled_.pop_back();
  at(id).users = 1;
  return id;
}

void BlockPool::hold(BlockId id) {
  if (at(id).is_queued()) dequeue(id);
  ++at(id).users;
}

void BlockPool::release(BlockId id) {
  Block& block = at(id);
  if (--block.users > 0) return;
  block.is_queued() ? enqueue(id) : recycled_.push_back(id);
}

void BlockPool::publish(BlockId id, NodeId node, int32_t group, int32_t priority) {
  Block& block = at(id);
  block.node = node;
  block.group = static_cast<uint8_t>(group);
  block.priority = static_cast<uint8_t>(priority);
}

void BlockPool::unpublish(BlockId id) {
  if (at(id).is_queued()) {
    dequeue(id);
    recycled_.push_back(id);
  }
  at(id).node = kNoNode;
}

BlockId BlockPool::next_victim() const {
  const auto [low, high] = occupied_queues_;
  return queues_[low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)].oldest;
}

std::vector<BlockId> BlockPool::eviction_order() const {
  std::vector<BlockId> order;
  order.reserve(queued_);
  for (const Queue& queue : queues_) {
    for (BlockId id = queue.oldest; id != kNoBlock; id = (*this)[id].newer) order.push_back(id);
  }
  return order;
}

void BlockPool::enqueue(BlockId id) {
  Block& block = at(id);
  Queue& queue = queues_[block.priority];
  block.older = queue.newest;
  block.newer = kNoBlock;
  (queue.newest == kNoBlock ? queue.oldest : at(queue.newest).newer) = id;
  queue.newest = id;
  occupied_queues_[block.priority / 64] |= uint64_t{1} << (block.priority % 64);
  ++queued_;
}

void BlockPool::dequeue(BlockId id) {
  const Block& block = at(id);
  Queue& queue = queues_[block.priority];
  (block.older == kNoBlock ? queue.oldest : at(block.older).newer) = block.newer;
  (block.newer == kNoBlock ? queue.newest : at(block.newer).older) = block.older;
  if (queue.oldest == kNoBlock) {
    occupied_queues_[block.priority / 64] &= ~(uint64_t{1} << (block.priority % 64));
  }
  --queued_;
}

}  // namespace kvproof::impl
