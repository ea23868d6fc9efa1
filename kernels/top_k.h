// From the entries that a sparse query picks to the slots that it attends to.
#pragma once

#include <cstdint>
#include <limits>

#include "kernels/lanes.h"
#include "kernels/top_k_formulas.h"
#include "kernels/views.h"

namespace kvproof::kernels {

// One row of an array of [rows, width].
template <class T>
KVPROOF_HOST_DEVICE Slice<T> row_slice(Span<T> grid, int64_t row, int32_t width) {
  return grid.slice(grid_index<int64_t>(row, width, 0), width);
}

// Lists the tokens of the picked entries, then those of the query's open entry, then -1. A query
// that sees fewer entries than there are picks uses only that many picks.
struct ExpandTopK {
  Span<const Position> queries;  // -1 for padding.
  Span<const Entry> picks;       // [queries, pick_count]; -1 for none.
  int32_t pick_count = 0;
  int32_t entry_tokens = 1;
  int32_t width = 0;
  Span<Position> tokens;  // [queries, width]

  int64_t items() const { return queries.size; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t row) const {
    const Position query = load(warp, queries, row);
    const auto picked = warp.read(row_slice(picks, row, pick_count));
    const auto out = warp.write(row_slice(tokens, row, width));
    warp.for_each(width, [&](int32_t column) {
      out[column] = listed_token(query, entry_tokens, pick_count, column,
                                 [&](int32_t index) { return picked[index]; });
    });
  }
};

// Translates each query's tokens to slots through its table row. The slot is -1 for a token of -1,
// a padding row, and another rank's token. It is also -1, and an error is reported, if the token
// has no page or its slot does not fit `Int`.
template <class Int>
struct TopKToSlots {
  static constexpr int64_t kLargest = std::numeric_limits<Int>::max();
  static constexpr int32_t kDepth = 16;  // The tokens that a lane fetches at once.
  static constexpr int32_t kResidentWarps = 32;

  TableView table;
  int32_t page_stride_rows = 0;    // The table's page_tokens, unless pages are padded.
  Span<const int32_t> table_rows;  // [queries]
  Span<const Position> tokens;     // [queries, width]
  int32_t width = 0;
  Span<SlotOf<Int>> slots;  // [queries, width]
  // [queries], or empty. With counts, the slots that exist move to the front, in order.
  Span<int32_t> counts;
  ErrorWord errors;

  int64_t items() const { return table_rows.size; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t row) const {
    constexpr int32_t kStretch = kDepth * Warp::kLanes;
    const int32_t table_row = load(warp, table_rows, row);
    const auto in = warp.read(row_slice(tokens, row, width));
    const auto out = warp.write(row_slice(slots, row, width));
    const bool plain = is_plain(table.layout);
    const TableView shifted{visibly_plain(table.layout), table.cells};
    int32_t count = 0;
    for (int32_t first = 0; first < width; first += kStretch) {
      const StretchOf<int32_t> stretch = stretch_from(first, kStretch, width);
      if (plain && stretch.is_whole &&
          translate_all(warp, shifted, table_row, in, first, out, count)) {
        count = element_at(count, kStretch);
        continue;
      }
      for (int32_t column = first; column < stretch.end; column += Warp::kLanes) {
        count = element_at(count, translate_some(warp, row, in, column, out, count));
      }
    }
    if (counts.size == 0) return;
    const PieceOf<int32_t> rest = columns_after(count, width);
    warp.for_each(rest.count,
                  [&](int32_t index) { out[element_at(rest.first, index)] = SlotOf<Int>{-1}; });
    warp.for_each(1, [&](int32_t /*lane*/) { store(warp, counts, row, count); });
  }

  // The fast path, for a stretch in which every token has a slot: nothing is reported, and no slot
  // moves to the front. If some token has none, this writes nothing and returns false.
  template <class Warp, class In, class Out>
  KVPROOF_DEVICE bool translate_all(Warp& warp, const TableView& known, int32_t table_row, In in,
                                    int32_t first, Out out, int32_t count) const {
    typename Warp::template PerLane<Int> found[kDepth];
    const uint64_t lacking = warp.ballot([&](int32_t lane) {
      Position fetched[kDepth];
      KVPROOF_UNROLL
      for (int32_t at = 0; at < kDepth; ++at)
        fetched[at] = in[stretch_column(first, lane, at, Warp::kLanes)];
      PageIndex pages[kDepth];
      KVPROOF_UNROLL
      for (int32_t at = 0; at < kDepth; ++at) {
        const auto cell = static_cast<uint32_t>(fast_cell(known.layout, table_row, fetched[at]));
        pages[at] = load(warp, known.cells, cell);
      }
      Int signs = 0;
      KVPROOF_UNROLL
      for (int32_t at = 0; at < kDepth; ++at) {
        found[at][lane] = fast_slot(known.layout, table_row, fetched[at], pages[at],
                                    page_stride_rows, kLargest, signs);
      }
      return signs < 0;
    });
    if (lacking != 0) return false;
    warp.each_lane([&](int32_t lane) {
      KVPROOF_UNROLL
      for (int32_t at = 0; at < kDepth; ++at) {
        out[stretch_column(count, lane, at, Warp::kLanes)] = SlotOf<Int>{found[at][lane]};
      }
    });
    return true;
  }

  // The general path: each lane translates one column. Returns how many slots were written.
  template <class Warp, class In, class Out>
  KVPROOF_DEVICE int32_t translate_some(Warp& warp, int64_t row, In in, int32_t first, Out out,
                                        int32_t count) const {
    const int32_t table_row = load(warp, table_rows, row);
    typename Warp::template PerLane<Int> found;
    const uint64_t kept = warp.ballot([&](int32_t lane) {
      const int32_t column = element_at(first, lane);
      if (column >= width) return false;
      const Position token = in[column];
      const Position local = stored_position(table.layout.shard, token);
      found[lane] = static_cast<Int>(
          slot_to_attend(table.find(warp, table_row, local), page_stride_rows, kLargest).value);
      if (found[lane] < 0 && table_row >= 0 && local.value >= 0)
        errors.report(warp, row, token.value);
      return found[lane] >= 0 || counts.size == 0;
    });
    warp.each_lane([&](int32_t lane) {
      const uint64_t earlier = members_before(kept, lane);
      if (has_lane(kept, lane))
        out[element_at(count, Warp::count_bits(earlier))] = SlotOf<Int>{found[lane]};
    });
    return Warp::count_bits(kept);
  }
};

}  // namespace kvproof::kernels
