// How BasicCacheManager locks and releases a request's blocks, and keeps its table row in step.
// protocol.h has the steps, and this file has what they work on.
#pragma once

#include <algorithm>
#include <utility>

#include "impl/cache_manager.h"
#include "impl/protocol.h"

namespace kvproof::impl {

template <class Rules>
struct BasicCacheManager<Rules>::Row {
  BasicCacheManager& manager;
  Request& request;

  bool is_active() const { return request.active; }
  void mark_active(bool active) { request.active = active; }
  int32_t ordinals() const { return manager.ordinal_count(request); }
  BlockId cell(Place place) { return manager.claim(request, place).cell; }
  Handle block(Place place) { return manager.claim(request, place).block; }

  void lock(Place place, Handle own) { manager.exchange_cell<true>(request, place, own); }
  void unlock(Place place, Handle own) { manager.exchange_cell<false>(request, place, own); }
  template <bool kLocks>
  void turn_locks(int32_t group, int32_t first, int32_t end) {
    manager.exchange_cells<kLocks>(request, group, first, end);
  }

  void without_table_updates(auto body) {
    std::vector<TableUpdate>& updates = manager.state_.commands.table_updates;
    const size_t known = updates.size();
    body();
    updates.resize(known);
  }

  void let_go(Place place) {
    const Handle own = std::exchange(manager.claim(request, place).block, kNoHandle);
    if (own != kNoHandle) manager.store_.pool_of(place.group).release(own, request.pins);
  }
  void let_go_of_all(bool closes) { manager.let_go_of_all(request, closes); }

  void for_each_live(auto visit) const {
    for (const LiveBlock& one : request.live) {
      visit(Place{kBadBlockOrdinal.value, one.group, one.draft}, one.block);
    }
  }

  void for_each_list(auto visit) const {
    const BlockStore& store = manager.store_;
    for (int32_t group = 0; group < manager.groups_; ++group) {
      if (store.group(group).role != Role::kList) continue;
      visit(group, store.group(group).sink_blocks, store.stale_end(group, request.history_tokens));
    }
  }
};

template <class Rules>
Claim& BasicCacheManager<Rules>::claim(Request& request, Place place) {
  return request.claims[static_cast<size_t>(place.ordinal) * groups_ + place.group];
}

template <class Rules>
int32_t BasicCacheManager<Rules>::ordinal_count(const Request& request) const {
  return static_cast<int32_t>(request.claims.size() / groups_);
}

template <class Rules>
template <bool kLocks>
void BasicCacheManager<Rules>::exchange_cell(Request& request, Place place, Handle block) {
  const bool is_sound = turn_lock<kLocks>(
      Rules{}, Ordinal{place.ordinal}, store_.pool_of(place.group).id_of(block),
      [&](Ordinal /*ordinal*/) -> BlockId& { return claim(request, place).cell; },
      [&](BlockId cell) { update_tables(request, place, cell); });
  if (!is_sound) failed_check_ = kLocks ? "INDEX-2" : "INDEX-3";
}

template <class Rules>
void BasicCacheManager<Rules>::unlock(Request& request, Place place, Handle block) {
  exchange_cell<false>(request, place, block);
}

template <class Rules>
void BasicCacheManager<Rules>::relock(Request& request, Place place, Handle from, Handle to) {
  Row row{*this, request};
  move_lock(row, place, from, to);
}

template <class Rules>
void BasicCacheManager<Rules>::update_tables(const Request& request, Place place, BlockId block) {
  // A ring or a state is found through a table of its own.
  const Ordinal ordinal{place.ordinal == kBadBlockOrdinal.value ? place.draft : place.ordinal};
  for (const int32_t table : store_.group(place.group).tables) {
    state_.commands.table_updates.push_back({table, request.table_row, ordinal, block});
  }
}

// Does `exchange_cell` for a range of one group's ordinals, faster than one call for each.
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
    is_sound &= turn_lock<kLocks>(
        Rules{}, ordinal, pool.id_of(own.block),
        [&](Ordinal /*ordinal*/) -> BlockId& { return own.cell; },
        [&](BlockId cell) {
          for (const int32_t table : tables) *update++ = {table, table_row, ordinal, cell};
        });
  }
  if (!is_sound) failed_check_ = kLocks ? "INDEX-2" : "INDEX-3";
}

template <class Rules>
void BasicCacheManager<Rules>::activate(Request& request) {
  Row row{*this, request};
  set_active<true>(row);
}

template <class Rules>
void BasicCacheManager<Rules>::set_pins(Request& request, bool pins) {
  request.pins = pins;
  request.for_each_block(
      groups_, [&](int32_t group, Handle block) { store_.pool_of(group).set_pin(block, pins); });
}

template <class Rules>
void BasicCacheManager<Rules>::release(Request& request, Place place) {
  Row row{*this, request};
  release_block(row, place);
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
