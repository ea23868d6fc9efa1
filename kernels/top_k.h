// From the entries that a sparse query picks to the slots that it attends to.
#pragma once

#include <cstdint>
#include <limits>

#include "kernels/views.h"

namespace kvproof::kernels {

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
    const auto picked = warp.read(picks.slice(row * pick_count, pick_count));
    const auto out = warp.write(tokens.slice(row * width, width));
    warp.for_each(width, [&](int32_t column) {
      out[column] = listed_token(query, entry_tokens, pick_count, column,
                                 [&](int32_t index) { return picked[index]; });
    });
  }
};

// Translates each query's tokens through its table row. -1, padding rows and another rank's tokens
// give -1; so, with a report, does a token that has no page or whose slot does not fit `Int`.
template <class Int>
struct TopKToSlots {
  static constexpr int64_t kLargest = std::numeric_limits<Int>::max();
  static constexpr int32_t kDepth = 8;  // The tokens that a lane fetches at once.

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
    const int32_t table_row = load(warp, table_rows, row);
    const auto in = warp.read(tokens.slice(row * width, width));
    const auto out = warp.write(slots.slice(row * width, width));
    with_known_shifts(table.layout, [&](const TableLayout& layout) {
      const TableView known{layout, table.cells};
      const auto translate = [&](Position token) {
        const Position local = stored_position(layout.shard, token);
        const Slot slot =
            slot_to_attend(known.find(warp, table_row, local), page_stride_rows, kLargest);
        if (slot.value < 0 && table_row >= 0 && local.value >= 0) {
          errors.report(warp, row, token.value);
        }
        return SlotOf<Int>{static_cast<Int>(slot.value)};
      };
      if (counts.size > 0) return pack(warp, row, in, out, translate);
      warp.template stream<kDepth>(
          width, [&](int32_t column) { return in[column]; },
          [&](int32_t column, Position token) { out[column] = translate(token); });
    });
  }

  template <class Warp, class In, class Out, class Translate>
  KVPROOF_DEVICE void pack(Warp& warp, int64_t row, In in, Out out, Translate translate) const {
    int32_t count = 0;
    for (int32_t first = 0; first < width; first += kDepth * Warp::kLanes) {
      typename Warp::template PerLane<Position> fetched[kDepth];
      KVPROOF_UNROLL
      for (int32_t at = 0; at < kDepth; ++at) {
        warp.each_lane([&](int32_t lane) {
          const int32_t column = first + at * Warp::kLanes + lane;
          fetched[at][lane] = column < width ? in[column] : Position{-1};
        });
      }
      KVPROOF_UNROLL
      for (auto& token : fetched) {
        typename Warp::template PerLane<SlotOf<Int>> slot;
        const uint64_t found = warp.ballot([&](int32_t lane) {
          slot[lane] = translate(token[lane]);
          return slot[lane].value >= 0;
        });
        warp.each_lane([&](int32_t lane) {
          const uint64_t earlier = found & ((uint64_t{1} << lane) - 1);
          if (slot[lane].value >= 0) out[count + Warp::count_bits(earlier)] = slot[lane];
        });
        count += Warp::count_bits(found);
      }
    }
    warp.for_each(width - count, [&](int32_t rest) { out[count + rest] = SlotOf<Int>{-1}; });
    warp.for_each(1, [&](int32_t /*lane*/) { store(warp, counts, row, count); });
  }
};

}  // namespace kvproof::kernels
