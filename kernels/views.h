// The arguments that kernels share: small, non-owning, and trusted to describe their memory.
#pragma once

#include <cstdint>

#include "kernels/dense_formulas.h"
#include "kernels/lookup.h"
#include "kernels/span.h"
#include "kvproof/commands.h"
#include "kvproof/units.h"

namespace kvproof::kernels {

// Keeps the smallest (row, position) reported to it; zero while there is none. A kernel without
// batch rows reports row 0 and the index of its input.
struct ErrorWord {
  Span<uint64_t> word;

  template <class Warp>
  KVPROOF_DEVICE void report(Warp& warp, int64_t row, int64_t position) const {
    warp.atomic_max(word.slice(0, 1),
                    ~(static_cast<uint64_t>(row) << 32U | static_cast<uint32_t>(position)));
  }
};

using TableLayout = TableLayoutOf<int32_t>;
using TensorLayout = TensorLayoutOf<int32_t>;
using Spot = SpotOf<int32_t>;

struct TableView {
  TableLayout layout;
  Span<PageIndex> cells;  // [rows, columns]

  // The position is local to the rank.
  template <class Warp>
  KVPROOF_DEVICE Spot find(Warp& warp, int32_t table_row, Position position) const {
    return find_spot(layout, table_row, position,
                     [&](int32_t index) { return load(warp, cells, index); });
  }
};

// One layer's cache.
struct TensorView {
  TensorLayout layout;
  Span<uint8_t> bytes;  // From the first page on.

  // A negative slot means "skip", and has no spot. A slot outside the pool has none either, and is
  // reported.
  template <class Warp>
  KVPROOF_DEVICE Spot find(Warp& warp, Slot slot, ErrorWord errors, int64_t index) const {
    const Spot spot = spot_of_slot(layout, slot);
    if (slot.value >= 0 && !spot.exists()) errors.report(warp, 0, index);
    return spot;
  }

  KVPROOF_HOST_DEVICE Slice<uint8_t> slice(PageIndex page, int32_t in_page, int32_t count) const {
    return bytes.slice(offset_in_tensor(layout, page, in_page), count);
  }
};

// One element of a batch.
template <class Index>
struct Member {
  int32_t row = 0;
  int32_t table_row = kPaddingRow;
  Index index;         // Its position or entry.
  int32_t before = 0;  // The elements of its row that come before it,
  int32_t after = 0;   // and after it.

  KVPROOF_HOST_DEVICE bool is_padding() const { return table_row < 0; }
};

// Ragged rows of consecutive positions or entries. Rows may be empty.
template <class Index>
struct RowsView {
  Span<const int32_t> starts;      // [rows + 1], from 0.
  Span<const int32_t> table_rows;  // [rows]; negative for padding.
  Span<const Index> firsts;        // [rows]

  // Elements past the last row are padding.
  template <class Warp>
  KVPROOF_DEVICE Member<Index> find(Warp& warp, int32_t element) const {
    const auto start = warp.read(starts.slice(0, starts.size));
    const auto read_start = [&](int32_t row) { return start[row]; };
    RangeOf<int32_t> rows{0, narrow(table_rows.size)};
    if (rows.end == 0) return {};
    const auto in_row = [&](int32_t row) -> Member<Index> {
      const RowPlaceOf<int32_t> place =
          place_in_row(element, elements_of_row(row, read_start), load(warp, firsts, row).value);
      return {row, load(warp, table_rows, row), Index{place.index}, place.before, place.after};
    };
    // A right guess saves the loads of a binary search.
    const Member<Index> guess = in_row(guessed_row(element, rows.end));
    if (guess.before >= 0 && guess.after >= 0) return guess;
    if (element >= start[rows.end]) return {};
    while (halve_rows(rows, element, read_start)) {
    }
    return in_row(rows.first);
  }

  template <class Warp>
  KVPROOF_DEVICE RangeOf<int32_t> elements(Warp& warp, int32_t row) const {
    return elements_of_row(row, [&](int32_t at) { return load(warp, starts, at); });
  }
};

using BatchView = RowsView<Position>;

}  // namespace kvproof::kernels
