#include "model/room.h"

#include <algorithm>
#include <set>

#include "model/blocks.h"
#include "model/tree.h"

namespace kvproof::model {
namespace {

constexpr Tier kDevice = Tier::kDevice;
constexpr Tier kHost = Tier::kHost;

int64_t count_in_pool(const Config& config, const std::vector<Place>& places, int32_t pool) {
  return std::ranges::count(places, pool, [&](Place at) { return pool_of(config, at.group); });
}

// The device blocks that only other, suspended requests name. The request that has been suspended
// longest comes first, and its blocks in the order of release.
std::vector<BlockId> movable_blocks(const Cache& cache, const Request& asker, int32_t pool) {
  const std::vector<BlockId> named = named_by_requests(cache, pool, kDevice);
  std::set<BlockId> left(named.begin(), named.end());
  std::map<int64_t, const Request*> suspended;
  for (const auto& [id, request] : cache.requests) {
    if (!request.active && &request != &asker) {
      suspended[request.suspended_at] = &request;
      continue;
    }
    for (const auto& [place, block] : request.blocks) {
      if (pool_of(cache.config, place.group) == pool) left.erase(block);
    }
  }
  std::vector<BlockId> blocks;
  for (const auto& [since, request] : suspended) {
    for (const auto& [place, block] : request->blocks) {
      if (pool_of(cache.config, place.group) == pool && left.erase(block) > 0)
        blocks.push_back(block);
    }
  }
  return blocks;
}

bool has_room(const Cache& cache, const Request& asker, int32_t pool, int64_t needed) {
  const auto unnamed = [&](Tier tier) {
    return cache.config.pools[pool].blocks_in(tier) -
           std::ssize(named_by_requests(cache, pool, tier));
  };
  const int64_t missing = needed - unnamed(kDevice);
  return missing <= 0 ||
         (missing <= unnamed(kHost) && missing <= std::ssize(movable_blocks(cache, asker, pool)));
}

// On arrival a block counts as just released.
void move_block(Cache& cache, int32_t pool, BlockId block, Tier tier) {
  const BlockId free = some_free_blocks(cache, pool, tier, 1).front();
  rename(cache, pool, block, free);
  note_release(cache, {pool, free});
}

std::optional<Key> first_droppable(const Cache& cache, int32_t pool, Tier tier) {
  const std::vector<BlockId> first = droppable_blocks(cache, pool, tier, 1);
  return first.empty() ? std::nullopt : std::optional(*cache.published.key_of({pool, first[0]}));
}

// The block to lose when the host is full: the host's first droppable block, unless the newcomer
// has a lower priority.
Key first_to_go(const Cache& cache, int32_t pool, const Key& newcomer) {
  const std::optional<Key> hosted = first_droppable(cache, pool, kHost);
  const auto priority = [&](const Key& key) { return cache.published.at(key).priority; };
  return !hosted || priority(newcomer) < priority(*hosted) ? newcomer : *hosted;
}

void evict(Cache& cache, const Request& asker, int32_t pool, int64_t missing) {
  const PoolConfig& config = cache.config.pools[pool];
  const std::vector<BlockId> named = named_by_requests(cache, pool, kDevice);
  const auto is_freed = [&](Block lost) {
    return lost.pool == pool && config.tier_of(lost.id) == kDevice &&
           !std::ranges::binary_search(named, lost.id);
  };
  // Droppable blocks go first. Each moves to the host if room can be made there, and is otherwise
  // lost.
  while (missing > 0) {
    const std::optional<Key> victim = first_droppable(cache, pool, kDevice);
    if (!victim) break;
    if (count_free_blocks(cache, pool, kHost) == 0) {
      missing -= std::ranges::count_if(drop(cache, first_to_go(cache, pool, *victim)), is_freed);
    } else {
      move_block(cache, pool, cache.published.at(*victim).block, kHost);
      --missing;
    }
  }
  // Then held blocks move to the host. Any droppable block there is evicted for them.
  for (; missing > 0; --missing) {
    if (count_free_blocks(cache, pool, kHost) == 0) {
      drop(cache, first_droppable(cache, pool, kHost).value());
    }
    move_block(cache, pool, movable_blocks(cache, asker, pool).front(), kHost);
  }
}

bool hits_injected_failure(Cache& cache, int64_t allocations) {
  std::optional<int32_t>& left = cache.allocations_before_failure;
  if (!left) return false;
  left = *left >= allocations ? std::optional<int32_t>(*left - allocations) : std::nullopt;
  return !left;
}

}  // namespace

Result make_room(Cache& cache, const Request& asker, const std::vector<Place>& places,
                 int32_t table_rows) {
  const Config& config = cache.config;
  if (std::ssize(cache.requests) + table_rows > config.max_requests) {
    return Result::out_of_memory("every table row is taken");
  }
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    const int64_t needed = count_in_pool(config, places, pool);
    if (needed > 0 && !has_room(cache, asker, pool, needed)) {
      return Result::out_of_memory("no room for the new blocks");
    }
  }
  if (hits_injected_failure(cache, table_rows + std::ssize(places))) {
    return Result::out_of_memory("an allocation failed");
  }
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    const int64_t needed = count_in_pool(config, places, pool);
    const int64_t missing = needed == 0 ? 0 : needed - count_free_blocks(cache, pool, kDevice);
    if (missing > 0) evict(cache, asker, pool, missing);
  }
  return {};
}

void allocate(Cache& cache, Request& request, const std::vector<Place>& places) {
  for (int32_t pool = 0; pool < cache.config.pool_count(); ++pool) {
    const int64_t needed = count_in_pool(cache.config, places, pool);
    if (needed == 0) continue;
    const std::vector<BlockId> free = some_free_blocks(cache, pool, kDevice, needed);
    auto next = free.begin();
    for (const Place place : places) {
      if (pool_of(cache.config, place.group) == pool) request.blocks[place] = *next++;
    }
  }
}

std::vector<Place> places_on_host(const Config& config, const Request& request) {
  std::vector<Place> places;
  for (const auto& [place, block] : request.blocks) {
    if (tier_of(config, place.group, block) == kHost) places.push_back(place);
  }
  return places;
}

void onboard(Cache& cache, Request& request) {
  for (const Place place : places_on_host(cache.config, request)) {
    move_block(cache, pool_of(cache.config, place.group), request.blocks.at(place), kDevice);
  }
}

}  // namespace kvproof::model
