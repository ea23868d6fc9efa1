// The kernels that prepare a step. A kernel is a struct of arguments; a warp runs each of its
// `items()`, in no order. docs/kernels.md has the contracts.
#pragma once

#include <cstdint>

#include "kernels/views.h"

namespace kvproof::kernels {

// Kernels with one lane per element give a warp this many.
inline constexpr int64_t kItemElements = 32;

template <class Warp, class Body>
KVPROOF_DEVICE void for_each_in_item(Warp& warp, int64_t item, int64_t elements, Body body) {
  const PieceOf<int64_t> piece = piece_of(item, kItemElements, elements);
  warp.for_each(narrow(piece.count),
                [&](int32_t index) { body(narrow(element_at(piece.first, widen(index)))); });
}

// Expands changed blocks into the cells of all tables.
struct UpdateTables {
  Span<const TableView> tables;  // [groups]
  Span<const TableUpdate> updates;
  ErrorWord errors;

  int64_t items() const { return ceil_div(updates.size, kItemElements); }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    for_each_in_item(warp, item, updates.size, [&](int32_t index) {
      if (!apply(warp, load(warp, updates, index))) errors.report(warp, 0, index);
    });
  }

  template <class Warp>
  KVPROOF_DEVICE bool apply(Warp& warp, TableUpdate update) const {
    if (!is_within<int64_t>(update.group, 0, tables.size)) return false;
    const TableView table = load(warp, tables, update.group);
    if (!may_update(table.layout, update.table_row, update.ordinal, update.block)) return false;
    for (int32_t part = 0; part < table.layout.pages_per_block; ++part) {
      const auto [index, page] =
          cell_write(table.layout, update.table_row, update.ordinal, update.block, part);
      store(warp, table.cells, index, page);
    }
    return true;
  }
};

// The slot of every token in every group. Another rank's token gets none.
struct MapSlots {
  Span<const TableView> tables;  // [groups]
  BatchView batch;
  int32_t width = 0;  // At least the batch's tokens; the rest get no slot.
  Span<Slot> slots;   // [groups, width]
  ErrorWord errors;
  Span<const int32_t> draft_tokens;  // [rows], or empty if no row has any.

  int64_t items() const { return grid_size(ceil_div(widen(width), kItemElements), tables.size); }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    const GridSpotOf<int64_t> work = grid_spot(item, tables.size);
    const int64_t group = work.column;
    const TableView table = load(warp, tables, group);
    for_each_in_item(warp, work.row, width, [&](int32_t token) {
      store(warp, slots, grid_index<int64_t>(group, width, token),
            map(warp, table, batch.find(warp, token)));
    });
  }

  template <class Warp>
  KVPROOF_DEVICE Slot map(Warp& warp, const TableView& table, Member<Position> token) const {
    const Position position = stored_position(table.layout.shard, token.index);
    if (token.is_padding() || (position.value < 0 && token.index.value >= 0)) return Slot{-1};
    const int32_t drafts = draft_tokens.size == 0 ? 0 : load(warp, draft_tokens, token.row);
    const Spot spot = spot_to_write(table.layout, token.table_row, position, drafts, token.after,
                                    [&](int32_t index) { return load(warp, table.cells, index); });
    if (!spot.exists()) errors.report(warp, token.row, token.index.value);
    return slot_to_write(table.layout, spot, position);
  }
};

}  // namespace kvproof::kernels
