#include <algorithm>

#include "model/blocks.h"
#include "model/cache.h"
#include "model/operations.h"

namespace kvproof::model {

void view_request(const Cache& cache, RequestId id, RequestView& seen) {
  const Request& request = cache.requests.at(id);
  seen = {.active = request.active,
          .committing = request.committing,
          .committed_tokens = request.committed_tokens,
          .history_tokens = request.history.size(),
          .capacity_tokens = request.capacity_tokens,
          .blocks = std::move(seen.blocks),
          .ahead_tokens = count_tokens_ahead(cache, id),
          .has_resumed = request.has_resumed};
  seen.blocks.clear();
  seen.blocks.reserve(request.blocks.size());
  for (const auto& [place, block] : request.blocks) {
    seen.blocks.push_back(
        {place.group, place.ordinal, place.beside, block, is_locked(cache.config, request, place)});
  }
  std::ranges::reverse(seen.blocks);  // Which leaves little to sort.
  std::ranges::sort(seen.blocks);
}

RequestView view(const Cache& cache, RequestId id) {
  RequestView seen;
  view_request(cache, id, seen);
  return seen;
}

void view_tree(const Cache& cache, CacheView& seen) {
  const Config& config = cache.config;
  seen.tree.clear();
  for (const auto& [key, published] : cache.published) {
    const size_t known = seen.tree.size();
    seen.tree.try_emplace(seen.tree.end(), key.prefix, config.group_count(), kNoBlock)
        ->second[key.group] = published.block;
    // All its ancestors exist too.
    bool is_new = seen.tree.size() > known;
    for (Ordinal at = last_ordinal(config, key.prefix.tokens.size()); is_new && at.value > 0;
         --at.value) {
      Prefix above{key.prefix.tokens.slice(0, at.value * config.block_tokens), key.prefix.scope};
      is_new = seen.tree.try_emplace(std::move(above), config.group_count(), kNoBlock).second;
    }
  }
}

void view_pools(const Cache& cache, CacheView& seen) {
  seen.pools.resize(cache.config.pool_count());
  seen.host_pools.resize(cache.config.pool_count());
  for (int32_t pool = 0; pool < cache.config.pool_count(); ++pool) {
    seen.pools[pool] = view_pool(cache, pool, Tier::kDevice);
    seen.host_pools[pool] = view_pool(cache, pool, Tier::kHost);
  }
}

CacheView view(const Cache& cache) {
  CacheView seen;
  for (const auto& [id, request] : cache.requests) view_request(cache, id, seen.requests[id]);
  view_tree(cache, seen);
  view_pools(cache, seen);
  return seen;
}

}  // namespace kvproof::model
