#include "model/blocks.h"

#include <algorithm>
#include <utility>

#include "model/attention.h"

namespace kvproof::model {
namespace {

bool is_in(const Config& config, int32_t pool, Tier tier, int32_t group, BlockId block) {
  return pool_of(config, group) == pool && tier_of(config, group, block) == tier;
}

// Sorted, and each once.
std::vector<BlockId> blocks_in_use(const Cache& cache, int32_t pool, Tier tier, bool by_tree_too) {
  std::vector<BlockId> used;
  used.reserve(64);
  for (const auto& [id, request] : cache.requests) {
    for (const auto& [place, block] : request.blocks) {
      if (is_in(cache.config, pool, tier, place.group, block)) used.push_back(block);
    }
  }
  for (const auto& [key, published] : cache.published) {
    if (by_tree_too && is_in(cache.config, pool, tier, key.group, published.block)) {
      used.push_back(published.block);
    }
  }
  std::ranges::sort(used);
  used.erase(std::ranges::unique(used).begin(), used.end());
  return used;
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

Ordinal last_ordinal(const Config& config, int32_t tokens) {
  return Ordinal{(tokens + config.block_tokens - 1) / config.block_tokens - 1};
}

std::vector<Place> open_places(const Config& config, int32_t tokens) {
  std::vector<Place> places;
  for (const int32_t group : groups_with_block_lists(config)) {
    if (tokens % config.block_tokens != 0) places.push_back({last_ordinal(config, tokens), group});
  }
  return places;
}

std::vector<Place> live_places(const Config& config) {
  std::vector<Place> places;
  for (const int32_t group : groups_of_kind(config, GroupKind::kRing)) {
    places.push_back({kBadBlockOrdinal, group});
  }
  for (const int32_t group : groups_of_kind(config, GroupKind::kSsm)) {
    for (int32_t draft = 0; draft <= config.draft_tokens; ++draft) {
      places.push_back({kBadBlockOrdinal, group, draft});
    }
  }
  return places;
}

bool is_stale(const Config& config, Place place, int32_t history_tokens) {
  return is_left_behind(policy_of(config, place.group),
                        tokens_of_block(place.ordinal, config.block_tokens),
                        Position{history_tokens});
}

bool is_locked(const Config& config, const Request& request, Place place) {
  return request.active && !place.is_retired() && !is_stale(config, place, request.history.size());
}

std::set<BlockId> named_by_requests(const Cache& cache, int32_t pool, Tier tier) {
  const std::vector<BlockId> named = blocks_in_use(cache, pool, tier, false);
  return {named.begin(), named.end()};
}

std::vector<Key> droppable_blocks(const Cache& cache, int32_t pool, Tier tier) {
  const std::vector<BlockId> named = blocks_in_use(cache, pool, tier, false);
  std::map<std::pair<int32_t, int64_t>, Key> ranked;
  for (const auto& [key, published] : cache.published) {
    const auto [block, priority] = published;
    if (is_in(cache.config, pool, tier, key.group, block) &&
        !std::ranges::binary_search(named, block)) {
      ranked.emplace(std::pair(priority, cache.released_at.at({pool, block})), key);
    }
  }
  std::vector<Key> keys;
  keys.reserve(ranked.size());
  for (auto& [rank, key] : ranked) keys.push_back(std::move(key));
  return keys;
}

int32_t count_free_blocks(const Cache& cache, int32_t pool, Tier tier) {
  const int32_t blocks = cache.config.pools[pool].blocks_in(tier);
  return blocks == 0 ? 0
                     : blocks - static_cast<int32_t>(blocks_in_use(cache, pool, tier, true).size());
}

std::vector<BlockId> some_free_blocks(const Cache& cache, int32_t pool, Tier tier, int64_t count) {
  const std::vector<BlockId> used = blocks_in_use(cache, pool, tier, true);
  std::vector<BlockId> free;
  for (BlockId id{cache.config.pools[pool].first_in(tier)}; std::ssize(free) < count; ++id.value) {
    if (!std::ranges::binary_search(used, id)) free.push_back(id);
  }
  return free;
}

void rename(Cache& cache, int32_t pool, BlockId from, BlockId to) {
  const auto update = [&](int32_t group, BlockId& block) {
    if (pool_of(cache.config, group) == pool && block == from) block = to;
  };
  for (auto& [id, request] : cache.requests) {
    for (auto& [place, block] : request.blocks) update(place.group, block);
  }
  for (auto& [key, published] : cache.published) update(key.group, published.block);
}

void release(Cache& cache, Request& request, const std::function<bool(Place)>& chosen) {
  for (const auto& [place, block] : request.blocks) {
    if (chosen(place))
      cache.released_at[{pool_of(cache.config, place.group), block}] = ++cache.clock;
  }
  std::erase_if(request.blocks, [&](const auto& use) { return chosen(use.first); });
}

void release_stale_blocks(Cache& cache, Request& request) {
  release(cache, request, [&](Place place) {
    const int32_t end = (place.ordinal.value + 1) * cache.config.block_tokens;
    const bool awaits_commit = request.committing && end > request.committed_tokens;
    return is_stale(cache.config, place, request.history.size()) && !awaits_commit &&
           !place.is_retired();
  });
}

}  // namespace kvproof::model
