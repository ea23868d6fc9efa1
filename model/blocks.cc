#include "model/blocks.h"

#include <algorithm>
#include <set>
#include <utility>

#include "model/tree.h"

namespace kvproof::model {
namespace {

int32_t pool_of(const Cache& cache, int32_t group) { return cache.config.groups[group].pool; }

std::set<BlockId> named_by_requests(const Cache& cache, int32_t pool) {
  std::set<BlockId> named;
  for (const auto& [id, request] : cache.requests) {
    for (const auto& [place, block] : request.blocks) {
      if (pool_of(cache, place.group) == pool) named.insert(block);
    }
  }
  return named;
}

std::set<BlockId> blocks_in_use(const Cache& cache, int32_t pool) {
  std::set<BlockId> used = named_by_requests(cache, pool);
  for (const auto& [key, published] : cache.published) {
    if (pool_of(cache, key.group) == pool) used.insert(published.block);
  }
  return used;
}

int64_t count_in_pool(const Cache& cache, const std::vector<Place>& places, int32_t pool) {
  return std::ranges::count(places, pool, [&](Place place) { return pool_of(cache, place.group); });
}

}  // namespace

std::vector<int32_t> groups_with_block_lists(const Config& config) {
  std::vector<int32_t> groups;
  for (int32_t group = 0; group < config.group_count(); ++group) {
    if (is_paged(config.groups[group]) && !config.groups[group].rides_on) groups.push_back(group);
  }
  return groups;
}

std::vector<int32_t> groups_of_kind(const Config& config, GroupKind kind) {
  std::vector<int32_t> groups;
  for (int32_t group = 0; group < config.group_count(); ++group) {
    if (config.groups[group].kind == kind) groups.push_back(group);
  }
  return groups;
}

bool attends_to(const GroupConfig& group, Position query, Position key) {
  return group.kind != GroupKind::kWindow || key.value < group.sink_tokens ||
         query.value - key.value < group.window_tokens;
}

bool is_stale(const Config& config, Place place, int32_t history_tokens) {
  // Sinks come first and the window last, so a block's two ends decide for all its tokens.
  const GroupConfig& group = config.groups[place.group];
  const Position first{place.ordinal.value * config.block_tokens};
  const Position last{first.value + config.block_tokens - 1};
  const Position next{history_tokens};
  return !attends_to(group, next, first) && !attends_to(group, next, last);
}

bool is_locked(const Config& config, const Request& request, Place place) {
  return request.active && !is_stale(config, place, request.history.size());
}

Key key_at(const Config& config, const Request& request, Place place) {
  const int32_t end = (place.ordinal.value + 1) * config.block_tokens;
  return {{request.history.slice(0, end), request.scope}, place.group};
}

std::vector<Key> droppable_blocks(const Cache& cache, int32_t pool) {
  const std::set<BlockId> named = named_by_requests(cache, pool);
  std::map<std::pair<int32_t, int64_t>, Key> ranked;
  for (const auto& [key, published] : cache.published) {
    if (pool_of(cache, key.group) == pool && !named.contains(published.block)) {
      ranked.emplace(std::pair(published.priority, published.released_at), key);
    }
  }
  std::vector<Key> keys;
  keys.reserve(ranked.size());
  for (auto& [rank, key] : ranked) keys.push_back(std::move(key));
  return keys;
}

int32_t count_free_blocks(const Cache& cache, int32_t pool) {
  const PoolConfig& config = cache.config.pools[pool];
  return config.num_blocks - config.first_block -
         static_cast<int32_t>(blocks_in_use(cache, pool).size());
}

bool has_room(const Cache& cache, const std::vector<Place>& places) {
  for (int32_t pool = 0; pool < cache.config.pool_count(); ++pool) {
    const PoolConfig& config = cache.config.pools[pool];
    const int64_t named = std::ssize(named_by_requests(cache, pool));
    if (named + count_in_pool(cache, places, pool) > config.num_blocks - config.first_block) {
      return false;
    }
  }
  return true;
}

void allocate(Cache& cache, Request& request, const std::vector<Place>& places) {
  for (int32_t pool = 0; pool < cache.config.pool_count(); ++pool) {
    const int64_t needed = count_in_pool(cache, places, pool);
    if (needed == 0) continue;
    int64_t missing = needed - count_free_blocks(cache, pool);
    for (const Key& victim : missing > 0 ? droppable_blocks(cache, pool) : std::vector<Key>()) {
      if (missing > 0 && cache.published.contains(victim)) missing -= evict(cache, victim);
    }
    // Which free ids are taken is no part of the contract.
    const std::set<BlockId> used = blocks_in_use(cache, pool);
    int32_t id = cache.config.pools[pool].first_block;
    for (const Place place : places) {
      if (pool_of(cache, place.group) != pool) continue;
      while (used.contains(BlockId{id})) ++id;
      request.blocks[place] = BlockId{id++};
    }
  }
}

void release(Cache& cache, Request& request, const std::function<bool(Place)>& chosen) {
  for (const auto& [place, block] : request.blocks) {
    if (!chosen(place)) continue;
    const auto found = cache.published.find(key_at(cache.config, request, place));
    if (found != cache.published.end() && found->second.block == block) {
      found->second.released_at = ++cache.releases;
    }
  }
  std::erase_if(request.blocks, [&](const auto& use) { return chosen(use.first); });
}

}  // namespace kvproof::model
