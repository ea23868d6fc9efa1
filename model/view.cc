#include <algorithm>

#include "model/blocks.h"
#include "model/cache.h"

namespace kvproof::model {
namespace {

RequestView view(const Config& config, const Request& request) {
  RequestView seen{.active = request.active,
                   .committing = request.committing,
                   .committed_tokens = request.committed_tokens,
                   .history_tokens = request.history.size(),
                   .capacity_tokens = request.capacity_tokens};
  for (const auto& [place, block] : request.blocks) {
    seen.blocks.push_back({place.group, place.ordinal, block, is_locked(config, request, place)});
  }
  std::ranges::sort(seen.blocks);
  return seen;
}

}  // namespace

CacheView view(const Cache& cache) {
  const Config& config = cache.config;
  CacheView seen;
  for (const auto& [id, request] : cache.requests) seen.requests[id] = view(config, request);
  for (const auto& [key, published] : cache.published) {
    // The node exists, and so do all its ancestors.
    Prefix node = key.prefix;
    while (!node.tokens.empty() &&
           seen.tree.try_emplace(node, config.group_count(), kNoBlock).second) {
      node.tokens = node.tokens.slice(0, node.tokens.size() - config.block_tokens);
    }
    seen.tree.at(key.prefix)[key.group] = published.block;
  }
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    PoolView& pool_view = seen.pools.emplace_back(PoolView{count_free_blocks(cache, pool)});
    for (const Key& key : droppable_blocks(cache, pool)) {
      pool_view.droppable.push_back(cache.published.at(key).block);
    }
  }
  return seen;
}

}  // namespace kvproof::model
