#include "model/blocks.h"

#include <algorithm>
#include <utility>

#include "model/attention.h"

namespace kvproof::model {

std::vector<int32_t> groups_with_block_lists(const Config& config) {
  std::vector<int32_t> groups;
  groups.reserve(config.groups.size());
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
  return config.groups[place.group].kind == GroupKind::kWindow &&
         is_left_behind(policy_of(config, place.group),
                        tokens_of_block(place.ordinal, config.block_tokens),
                        Position{history_tokens});
}

bool is_locked(const Config& config, const Request& request, Place place) {
  return request.active && !place.is_retired() && !is_stale(config, place, request.history.size());
}

std::vector<BlockId> named_by_requests(const Cache& cache, int32_t pool, Tier tier) {
  std::vector<BlockId> named;
  named.reserve(64);
  for (const auto& [id, request] : cache.requests) {
    for (const auto& [place, block] : request.blocks) {
      if (pool_of(cache.config, place.group) == pool &&
          tier_of(cache.config, place.group, block) == tier) {
        named.push_back(block);
      }
    }
  }
  std::ranges::sort(named);
  named.erase(std::ranges::unique(named).begin(), named.end());
  return named;
}

namespace {

std::vector<BlockId> droppable_beside(const PublishedBlocks::Shelf* shelf,
                                      const std::vector<BlockId>& named, size_t most) {
  std::vector<BlockId> droppable;
  if (shelf == nullptr) return droppable;
  droppable.reserve(std::min(most, shelf->by_age.size()));
  for (auto at = shelf->by_age.begin(); at != shelf->by_age.end() && droppable.size() < most;
       ++at) {
    if (!std::ranges::binary_search(named, at->block)) droppable.push_back(at->block);
  }
  return droppable;
}

}  // namespace

std::vector<BlockId> droppable_blocks(const Cache& cache, int32_t pool, Tier tier, size_t most) {
  const PublishedBlocks::Shelf* shelf = cache.published.shelf(pool, tier);
  return shelf == nullptr ? std::vector<BlockId>()
                          : droppable_beside(shelf, named_by_requests(cache, pool, tier), most);
}

int32_t count_free_blocks(const Cache& cache, int32_t pool, Tier tier) {
  const int32_t blocks = cache.config.pools[pool].blocks_in(tier);
  if (blocks == 0) return 0;
  const PublishedBlocks::Shelf* shelf = cache.published.shelf(pool, tier);
  const auto is_private = [&](BlockId id) { return cache.published.key_of({pool, id}) == nullptr; };
  return static_cast<int32_t>(
      blocks - (shelf == nullptr ? 0 : std::ssize(shelf->by_age)) -
      std::ranges::count_if(named_by_requests(cache, pool, tier), is_private));
}

PoolView view_pool(const Cache& cache, int32_t pool, Tier tier) {
  const int32_t blocks = cache.config.pools[pool].blocks_in(tier);
  if (blocks == 0) return {};
  const std::vector<BlockId> named = named_by_requests(cache, pool, tier);
  std::vector<BlockId> droppable =
      droppable_beside(cache.published.shelf(pool, tier), named, blocks);
  return {static_cast<int32_t>(blocks - named.size() - droppable.size()), std::move(droppable)};
}

std::vector<BlockId> some_free_blocks(const Cache& cache, int32_t pool, Tier tier, int64_t count) {
  const std::vector<BlockId> named = named_by_requests(cache, pool, tier);
  std::vector<BlockId> free;
  const auto is_enough_with = [&](BlockId unpublished) {
    if (!std::ranges::binary_search(named, unpublished)) free.push_back(unpublished);
    return std::ssize(free) >= count;
  };
  const PublishedBlocks::Shelf* shelf = cache.published.shelf(pool, tier);
  if (shelf != nullptr && std::ranges::any_of(shelf->gaps, is_enough_with)) return free;
  BlockId next = shelf != nullptr ? shelf->end : BlockId{cache.config.pools[pool].first_in(tier)};
  while (!is_enough_with(next)) ++next.value;
  return free;
}

void rename(Cache& cache, int32_t pool, BlockId from, BlockId to) {
  for (auto& [id, request] : cache.requests) {
    for (auto& [place, block] : request.blocks) {
      if (pool_of(cache.config, place.group) == pool && block == from) block = to;
    }
  }
  if (const Key* key = cache.published.key_of({pool, from})) {
    const Published old = cache.published.at(*key);
    cache.published.replace(cache.config, *key, {to, old.priority, old.released_at});
  }
}

void note_release(Cache& cache, Block block) {
  if (const Key* key = cache.published.key_of(block)) {
    cache.published.replace(cache.config, *key,
                            {block.id, cache.published.at(*key).priority, ++cache.clock});
  }
}

void release(Cache& cache, Request& request, const std::function<bool(Place)>& chosen) {
  for (const auto& [place, block] : request.blocks) {
    if (chosen(place)) note_release(cache, {pool_of(cache.config, place.group), block});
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
