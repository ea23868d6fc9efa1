#include "impl/block_pool.h"

#include <algorithm>

namespace kvproof::impl {

BlockPool::BlockPool(const PoolConfig& config) {
  for (const Tier tier : kTiers) {
    level(tier).next_id = config.first_in(tier);
    level(tier).end_id = config.first_in(tier) + config.blocks_in(tier);
    level(tier).recycled.reserve(std::min(config.blocks_in(tier), kMostReservedBlocks));
  }
  blocks_.reserve(levels_[0].recycled.capacity() + levels_[1].recycled.capacity());
  spare_handles_.reserve(blocks_.capacity());
}

void BlockPool::move(Handle handle) {
  Block& block = at(handle);
  if (block.is_queued()) dequeue(handle);
  if (block.is_movable()) --movable_;
  level(block.tier).recycled.push_back(block.id);
  block.tier = block.tier == Tier::kDevice ? Tier::kHost : Tier::kDevice;
  block.id = level(block.tier).take_id();
  if (block.is_movable()) ++movable_;
  if (block.is_queued()) enqueue(handle);
}

std::vector<BlockId> BlockPool::eviction_order(Tier tier) const {
  std::vector<BlockId> order;
  if (queued_count(tier) == 0) return order;
  order.reserve(queued_count(tier));
  for (const Queue& queue : level(tier).queues) {
    // A check must get to see even a queue that a bug has closed to a circle.
    for (Handle next = queue.oldest; next != kNoHandle && std::ssize(order) <= handle_count();
         next = (*this)[next].newer) {
      order.push_back(id_of(next));
    }
  }
  return order;
}

}  // namespace kvproof::impl
