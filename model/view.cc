#include <algorithm>

#include "model/blocks.h"
#include "model/cache.h"
#include "model/operations.h"

namespace kvproof::model {
namespace {

PoolView view(const Cache& cache, int32_t pool, Tier tier) {
  if (cache.config.pools[pool].blocks_in(tier) == 0) return {};
  PoolView seen{count_free_blocks(cache, pool, tier)};
  for (const Key& key : droppable_blocks(cache, pool, tier)) {
    seen.droppable.push_back(cache.published.at(key).block);
  }
  return seen;
}

}  // namespace

RequestView view(const Cache& cache, RequestId id) {
  const Request& request = cache.requests.at(id);
  RequestView seen{.active = request.active,
                   .committing = request.committing,
                   .committed_tokens = request.committed_tokens,
                   .history_tokens = request.history.size(),
                   .capacity_tokens = request.capacity_tokens,
                   .ahead_tokens = tokens_ahead(cache, id).size(),
                   .has_resumed = request.has_resumed};
  seen.blocks.reserve(request.blocks.size());
  for (const auto& [place, block] : request.blocks) {
    seen.blocks.push_back(
        {place.group, place.ordinal, place.beside, block, is_locked(cache.config, request, place)});
  }
  std::ranges::sort(seen.blocks);
  return seen;
}

CacheView view(const Cache& cache) {
  const Config& config = cache.config;
  CacheView seen;
  for (const auto& [id, request] : cache.requests) seen.requests[id] = view(cache, id);
  for (const auto& [key, published] : cache.published) {
    // The node exists, and so do all its ancestors.
    Prefix node = key.prefix;
    while (!node.tokens.empty() &&
           seen.tree.try_emplace(node, config.group_count(), kNoBlock).second) {
      const Ordinal ordinal = last_ordinal(config, node.tokens.size());
      node.tokens = node.tokens.slice(0, ordinal.value * config.block_tokens);
    }
    seen.tree.at(key.prefix)[key.group] = published.block;
  }
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    seen.pools.push_back(view(cache, pool, Tier::kDevice));
    seen.host_pools.push_back(view(cache, pool, Tier::kHost));
  }
  return seen;
}

}  // namespace kvproof::model
