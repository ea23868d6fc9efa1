// The columns and the fast path of TopKToSlots. formulas.h has the conventions.
#pragma once

#include <cstdint>

#include "kernels/dense_formulas.h"
#include "kernels/lookup.h"

namespace kvproof::kernels {

// --- Columns. A warp works through a query's row in stretches of a fixed size.

template <class Int>
struct StretchOf {
  Int end;
  bool is_whole;
};

template <class Int>
KVPROOF_HOST_DEVICE StretchOf<Int> stretch_from(Int first, Int size, Int width) {
  const Int end = width - first < size ? width : first + size;
  return {end, end - first == size};
}

// The `at`th column that a lane has in a whole stretch.
template <class Int>
KVPROOF_HOST_DEVICE WideOf<Int> stretch_column(Int first, Int lane, Int at, Int lanes) {
  return widen(first + lane) + widen(at * lanes);
}

// The columns that are left when `count` slots have moved to the front.
template <class Int>
KVPROOF_HOST_DEVICE PieceOf<Int> columns_after(Int count, Int width) {
  return {count, width - count};
}

// --- The fast path

// Whether the layout is paged, not pooled, on one rank, and has a power of two as its page size.
template <class Int>
KVPROOF_HOST_DEVICE bool is_plain(const TableLayoutOf<Int>& layout) {
  const Int size = layout.page_tokens;
  return layout.mapping == Mapping::kPaged && layout.entry_tokens == 1 && layout.shard.ranks == 1 &&
         size >= 1 && size < 1 << 16 && is_power_of_two(size);
}

// Returns a plain layout unchanged, but written so that the compiler can see that it is plain. The
// compiler then divides by shifting.
template <class Int>
KVPROOF_HOST_DEVICE TableLayoutOf<Int> visibly_plain(TableLayoutOf<Int> layout) {
  int32_t shift = 0;
  while (layout.page_tokens >> shift > 1) ++shift;
  layout.mapping = Mapping::kPaged;
  layout.page_tokens = 1 << (shift & 15);
  layout.entry_tokens = layout.shard.ranks = 1;
  return layout;
}

// Each lookup runs twice. This first pass only finds the cell, so no load waits for a guard. It
// gives cell 0 if a guard fails.
template <class Int>
KVPROOF_DEVICE Int fast_cell(const TableLayoutOf<Int>& table, Int table_row,
                             PositionOf<Int> token) {
  Int cell = 0;
  find_spot(table, table_row, PositionOf<Int>{without_sign(token.value)}, [&](Int index) {
    cell = index;
    return PageIndexOf<Int>{-1};
  });
  return cell;
}

// The second pass, with the page that was in that cell. The compiler drops the guards on numbers
// that are without their signs. So this makes `signs` negative instead, if the token has no slot.
template <class Out, class Int>
KVPROOF_DEVICE Out fast_slot(const TableLayoutOf<Int>& table, Int table_row, PositionOf<Int> token,
                             PageIndexOf<Int> page, Int page_stride_rows, WideOf<Int> largest,
                             Out& signs) {
  const SpotOf<Int> spot = find_spot(table, table_row, PositionOf<Int>{without_sign(token.value)},
                                     [&](const Int& /*index*/) { return page; });
  const SpotOf<Int> same{PageIndexOf<Int>{without_sign(spot.page.value)}, without_sign(spot.row)};
  Out slot = static_cast<Out>(slot_to_attend(same, without_sign(page_stride_rows), largest).value);
  const Out own = merged_signs(slot, static_cast<Out>(spot.page.value));
  signs = merged_signs(signs, merged_signs(own, static_cast<Out>(token.value)));
  return slot;
}

}  // namespace kvproof::kernels
