// Who may use a block, and how blocks are obtained and given back.
//
//   locked     an active request can read or write it through its table
//   held       a request names it, but has not locked it
//   droppable  published, and no request names it
//   free       none of these
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "model/cache.h"

namespace kvproof::model {

// The groups that have a block of their own for each ordinal.
std::vector<int32_t> groups_with_block_lists(const Config& config);
std::vector<int32_t> groups_of_kind(const Config& config, GroupKind kind);

// Whether the token at `query` attends to the earlier (or same) token at `key`.
bool attends_to(const GroupConfig& group, Position query, Position key);

// Whether no token after the first `history_tokens` will attend to any token at this place.
bool is_stale(const Config& config, Place place, int32_t history_tokens);

bool is_locked(const Config& config, const Request& request, Place place);

// The key that the request's block at this place has, or will have once committed.
Key key_at(const Config& config, const Request& request, Place place);

// In the order of eviction: the lowest priority first, then the least recently released.
std::vector<Key> droppable_blocks(const Cache& cache, int32_t pool);
int32_t count_free_blocks(const Cache& cache, int32_t pool);

// Whether free and droppable blocks suffice to give each place a new block.
bool has_room(const Cache& cache, const std::vector<Place>& places);

// Gives the request a new block at each place, evicting as few as it can. There must be room.
void allocate(Cache& cache, Request& request, const std::vector<Place>& places);

// Takes the chosen places from the request.
void release(Cache& cache, Request& request, const std::function<bool(Place)>& chosen);

}  // namespace kvproof::model
