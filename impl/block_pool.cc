#include "impl/block_pool.h"

#include <bit>
#include <utility>

namespace kvproof::impl {

BlockPool::BlockPool(const PoolConfig& config) {
  for (const Tier tier : kTiers) {
    level(tier).next_id = config.first_in(tier);
    level(tier).end_id = config.first_in(tier) + config.blocks_in(tier);
  }
}

BlockId BlockPool::Level::take_id() {
  if (recycled.empty()) return BlockId{next_id++};
  const BlockId id = recycled.back();
  recycled.pop_back();
  return id;
}

Handle BlockPool::allocate(int32_t group) {
  if (spare_handles_.empty()) {
    spare_handles_.emplace_back(handle_count());
    blocks_.emplace_back();
  }
  const Handle handle = spare_handles_.back();
  spare_handles_.pop_back();
  at(handle) = {.id = level(Tier::kDevice).take_id(),
                .users = 1,
                .pins = 1,
                .group = static_cast<uint8_t>(group)};
  return handle;
}

void BlockPool::count(Handle handle, int32_t users, int32_t pins) {
  withdraw(handle);
  at(handle).users += users;
  at(handle).pins += pins;
  shared_became_movable_ |= pins < 0 && at(handle).is_movable() && at(handle).users - users > 1;
  file(handle);
}

void BlockPool::publish(Handle handle, NodeId node, int32_t priority) {
  at(handle).node = node;
  at(handle).priority = static_cast<uint8_t>(priority);
}

void BlockPool::unpublish(Handle handle) {
  withdraw(handle);
  at(handle).node = kNoNode;
  file(handle);
}

void BlockPool::move(Handle handle) {
  withdraw(handle);
  Block& block = at(handle);
  level(block.tier).recycled.push_back(block.id);
  block.tier = block.tier == Tier::kDevice ? Tier::kHost : Tier::kDevice;
  block.id = level(block.tier).take_id();
  file(handle);
}

void BlockPool::withdraw(Handle handle) {
  if (at(handle).is_queued()) dequeue(handle);
  if (at(handle).is_movable()) --movable_;
}

void BlockPool::file(Handle handle) {
  Block& block = at(handle);
  if (block.is_movable()) ++movable_;
  if (block.is_queued()) {
    enqueue(handle);
  } else if (block.users == 0) {
    level(block.tier).recycled.push_back(std::exchange(block.id, kNoBlock));
    spare_handles_.push_back(handle);
  }
}

Handle BlockPool::next_victim(Tier tier) const {
  const auto [low, high] = level(tier).occupied_queues;
  return level(tier).queues[low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)].oldest;
}

std::vector<BlockId> BlockPool::eviction_order(Tier tier) const {
  std::vector<BlockId> order;
  if (queued_count(tier) == 0) return order;
  order.reserve(queued_count(tier));
  for (const Queue& queue : level(tier).queues) {
    for (Handle next = queue.oldest; next != kNoHandle; next = (*this)[next].newer) {
      order.push_back(id_of(next));
    }
  }
  return order;
}

void BlockPool::enqueue(Handle handle) {
  Block& block = at(handle);
  Level& own = level(block.tier);
  Queue& queue = own.queues[block.priority];
  block.older = queue.newest;
  block.newer = kNoHandle;
  (queue.newest == kNoHandle ? queue.oldest : at(queue.newest).newer) = handle;
  queue.newest = handle;
  own.occupied_queues[block.priority / 64] |= uint64_t{1} << (block.priority % 64);
  ++own.queued;
}

void BlockPool::dequeue(Handle handle) {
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
