// How BasicCacheManager locks and releases a request's blocks, and keeps its table row in step.
// A page-index cell names a block exactly while the request locks it at that ordinal.
#pragma once

#include <algorithm>
#include <utility>

#include "impl/cache_manager.h"

namespace kvproof::impl {

template <class Rules>
Claim& BasicCacheManager<Rules>::claim(Request& request, Place place) {
  return request.claims[static_cast<size_t>(place.ordinal) * groups_ + place.group];
}

template <class Rules>
int32_t BasicCacheManager<Rules>::ordinal_count(const Request& request) const {
  return static_cast<int32_t>(request.claims.size() / groups_);
}

template <class Rules>
BlockId BasicCacheManager<Rules>::exchange_cell(Request& request, Place place, BlockId block) {
  return Rules::exchange_cell(Ordinal{place.ordinal}, block, [&](Ordinal /*ordinal*/) -> BlockId& {
    return claim(request, place).cell;
  });
}

template <class Rules>
void BasicCacheManager<Rules>::lock(Request& request, Place place, Handle block) {
  const BlockId id = store_.pool_of(place.group).id_of(block);
  if (!Rules::lock_finds(exchange_cell(request, place, id))) failed_check_ = "INDEX-2";
  update_tables(request, place, id);
}

template <class Rules>
void BasicCacheManager<Rules>::unlock(Request& request, Place place, Handle block) {
  const BlockId id = store_.pool_of(place.group).id_of(block);
  const BlockId found = exchange_cell(request, place, kNoBlock);
  if (!Rules::release_finds(Ordinal{place.ordinal}, id, found)) failed_check_ = "INDEX-3";
  update_tables(request, place, kNoBlock);
}

// Moves the lock in one update, since an operation may name a cell only once.
template <class Rules>
void BasicCacheManager<Rules>::relock(Request& request, Place place, Handle from, Handle to) {
  const size_t updates = state_.commands.table_updates.size();
  unlock(request, place, from);
  state_.commands.table_updates.resize(updates);
  lock(request, place, to);
}

template <class Rules>
void BasicCacheManager<Rules>::update_tables(const Request& request, Place place, BlockId block) {
  // A ring or a state is found through a table of its own.
  const Ordinal ordinal{place.ordinal == kBadBlockOrdinal.value ? place.draft : place.ordinal};
  for (const int32_t table : store_.group(place.group).tables) {
    state_.commands.table_updates.push_back({table, request.table_row, ordinal, block});
  }
}

// Does `lock` or `unlock` for a range of one group's ordinals, faster than one call for each.
template <class Rules>
template <bool kLocks>
void BasicCacheManager<Rules>::exchange_cells(Request& request, int32_t group, int32_t first,
                                              int32_t end) {
  if (first >= end) return;
  const BlockPool& pool = store_.pool_of(group);
  const std::span<const int32_t> tables = store_.group(group).tables;
  std::vector<TableUpdate>& updates = state_.commands.table_updates;
  const size_t known = updates.size();
  updates.resize(known + (end - first) * tables.size());
  TableUpdate* update = &updates[known];
  Claim* const claims = &request.claims[group];
  const size_t stride = groups_;
  const int32_t table_row = request.table_row;
  bool is_sound = true;
  for (Ordinal ordinal{first}; ordinal.value < end; ++ordinal.value) {
    Claim& own = claims[ordinal.value * stride];
    const BlockId id = pool.id_of(own.block);
    const BlockId cell = kLocks ? id : kNoBlock;
    const BlockId found = Rules::exchange_cell(
        ordinal, cell, [&](Ordinal /*ordinal*/) -> BlockId& { return own.cell; });
    is_sound &= kLocks ? Rules::lock_finds(found) : Rules::release_finds(ordinal, id, found);
    for (const int32_t table : tables) *update++ = {table, table_row, ordinal, cell};
  }
  if (!is_sound) failed_check_ = kLocks ? "INDEX-2" : "INDEX-3";
}

template <class Rules>
template <bool kLocks>
void BasicCacheManager<Rules>::set_active(Request& request) {
  for (const auto [group, draft, block] : request.live) {
    const Place place{kBadBlockOrdinal.value, group, draft};
    kLocks ? lock(request, place, block) : unlock(request, place, block);
  }
  const int32_t ordinals = ordinal_count(request);
  for (int32_t group = 0; group < groups_; ++group) {
    if (store_.group(group).role != Role::kList) continue;
    const int32_t sinks = std::min(store_.group(group).sink_blocks, ordinals);
    const int32_t window = std::max(store_.stale_end(group, request.history_tokens), sinks);
    exchange_cells<kLocks>(request, group, 0, sinks);
    exchange_cells<kLocks>(request, group, window, ordinals);
  }
  request.active = kLocks;
}

template <class Rules>
void BasicCacheManager<Rules>::set_pins(Request& request, bool pins) {
  request.pins = pins;
  request.for_each_block(
      groups_, [&](int32_t group, Handle block) { store_.pool_of(group).set_pin(block, pins); });
}

template <class Rules>
void BasicCacheManager<Rules>::release(Request& request, Place place) {
  Claim& own = claim(request, place);
  if (own.cell != kNoBlock) unlock(request, place, own.block);
  if (own.block == kNoHandle) return;
  store_.pool_of(place.group).release(std::exchange(own.block, kNoHandle), request.pins);
}

template <class Rules>
void BasicCacheManager<Rules>::release_from(Request& request, int32_t first_ordinal) {
  for (int32_t ordinal = ordinal_count(request) - 1; ordinal >= first_ordinal; --ordinal) {
    for (int32_t group = 0; group < groups_; ++group) release(request, {ordinal, group});
  }
  request.claims.resize(static_cast<size_t>(first_ordinal) * groups_);
}

// Lists the stale places with ordinals in [first, end) that were not stale at `since_tokens`.
template <class Rules>
void BasicCacheManager<Rules>::collect_stale(const Request& request, int32_t first, int32_t end,
                                             int32_t since_tokens) {
  collected_.clear();
  for (int32_t group = 0; group < groups_; ++group) {
    if (store_.group(group).window_tokens == 0) continue;
    const int32_t lowest =
        std::max({first, store_.group(group).sink_blocks, store_.stale_end(group, since_tokens)});
    const int32_t stale_end = std::min(end, store_.stale_end(group, request.history_tokens));
    for (int32_t ordinal = stale_end - 1; ordinal >= lowest; --ordinal) {
      collected_.push_back({ordinal, group});
    }
  }
}

template <class Rules>
void BasicCacheManager<Rules>::release_collected(Request& request) {
  std::ranges::sort(collected_, {}, [](Place at) { return std::pair(-at.ordinal, at.group); });
  for (const Place place : collected_) release(request, place);
}

}  // namespace kvproof::impl
