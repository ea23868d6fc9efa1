// The page-index protocol: a cell names a block exactly while its request locks that block at that
// ordinal. The manager and the prover both run these steps, each on a `Row` of its own.
//
// A `Row` is one request. The manager's is in page_index_inl.h.
#pragma once

#include "kernels/integers.h"
#include "kvproof/units.h"

namespace kvproof::impl {

// Takes the lock on `block`, or releases it. Returns whether the cell held what it should have.
template <bool kLocks, class Int, class CellAt, class UpdateTables>
bool turn_lock(const auto& rules, OrdinalOf<Int> ordinal, BlockIdOf<Int> block, CellAt cell_at,
               UpdateTables update_tables) {
  const BlockIdOf<Int> cell = kLocks ? block : BlockIdOf<Int>{kNoBlock.value};
  const BlockIdOf<Int> found = rules.exchange_cell(ordinal, cell, cell_at);
  const bool is_sound =
      kLocks ? rules.lock_finds(found) : rules.release_finds(ordinal, block, found);
  update_tables(cell);
  return is_sound;
}

// Moves the lock in one update, since an operation may name a cell only once.
template <class Row>
void move_lock(Row& row, const auto& place, const auto& from, const auto& to) {
  row.without_table_updates([&] { row.unlock(place, from); });
  row.lock(place, to);
}

// A block that is only held has no lock to release.
template <class Row>
void release_block(Row& row, const auto& place) {
  if (row.cell(place).value != kNoBlock.value) row.unlock(place, row.block(place));
  row.let_go(place);
}

// Locks, or unlocks, all that an active request locks: its rings and states, and in each list the
// blocks that are not stale.
template <bool kLocks, class Row>
void set_active(Row& row) {
  using kernels::larger;
  row.for_each_live([&](const auto& place, const auto& block) {
    kLocks ? row.lock(place, block) : row.unlock(place, block);
  });
  const auto ordinals = row.ordinals();
  row.for_each_list([&](int32_t group, const auto& sink_blocks, const auto& stale_end) {
    const auto sinks = ordinals < sink_blocks ? ordinals : sink_blocks;
    row.template turn_locks<kLocks>(group, 0, sinks);
    row.template turn_locks<kLocks>(group, larger(stale_end, sinks), ordinals);
  });
  row.mark_active(kLocks);
}

// Suspends or closes the request. Once its blocks are let go, they may move or be used again.
template <class Row>
void leave_row(Row& row, bool closes) {
  if (row.is_active()) set_active<false>(row);
  row.let_go_of_all(closes);
}

}  // namespace kvproof::impl
