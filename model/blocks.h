// Who may use a block, and how it is given back.
//
//   locked     an active request can read or write it through its table
//   held       a request names it, but has not locked it
//   droppable  published, and no request names it
//   free       none of these
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "model/cache.h"

namespace kvproof::model {

// The groups that have a block of their own for each ordinal.
std::vector<int32_t> groups_with_block_lists(const Config& config);
std::vector<int32_t> groups_of_kind(const Config& config, GroupKind kind);
inline int32_t pool_of(const Config& config, int32_t group) { return config.groups[group].pool; }
inline Tier tier_of(const Config& config, int32_t group, BlockId block) {
  return config.pools[pool_of(config, group)].tier_of(block);
}

// The ordinal of the block that holds the last of `tokens` tokens.
inline Ordinal last_ordinal(const Config& config, int32_t tokens) {
  return Ordinal{(tokens + config.block_tokens - 1) / config.block_tokens - 1};
}
// The blocks that are only partly filled after `tokens` tokens: one in each group with a block
// list, or none.
std::vector<Place> open_places(const Config& config, int32_t tokens);
// Each ring, each state, and a state for each draft.
std::vector<Place> live_places(const Config& config);

// Whether no token after the first `history_tokens` will attend to any token at this place.
bool is_stale(const Config& config, Place place, int32_t history_tokens);

bool is_locked(const Config& config, const Request& request, Place place);

// Sorted, and each once.
std::vector<BlockId> named_by_requests(const Cache& cache, int32_t pool, Tier tier);
// In the order of eviction: the lowest priority first, then the least recently released.
std::vector<BlockId> droppable_blocks(const Cache& cache, int32_t pool, Tier tier,
                                      size_t most = std::numeric_limits<size_t>::max());
int32_t count_free_blocks(const Cache& cache, int32_t pool, Tier tier);
// Both of those.
PoolView view_pool(const Cache& cache, int32_t pool, Tier tier);
// Which free blocks are chosen is no part of the contract. At least `count` must be free.
std::vector<BlockId> some_free_blocks(const Cache& cache, int32_t pool, Tier tier, int64_t count);

// Makes every request and key that names `from` name `to`.
void rename(Cache& cache, int32_t pool, BlockId from, BlockId to);

// Makes it the most recently released.
void note_release(Cache& cache, Block block);
// Takes the chosen places from the request.
void release(Cache& cache, Request& request, const std::function<bool(Place)>& chosen);
// A stale block stays only for as long as a later commit could publish it.
void release_stale_blocks(Cache& cache, Request& request);

}  // namespace kvproof::model
