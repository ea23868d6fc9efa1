// From the pages of a pooled group to the linear arrays that an indexer scores.
#pragma once

#include <cstdint>

#include "kernels/copy.h"
#include "kernels/views.h"

namespace kvproof::kernels {

// Copies the entries of each row. The outputs of padding stay as they are.
struct GatherEntries {
  static constexpr int32_t kTiles = kEntryChannels / kTile;
  static constexpr int32_t kItemEntries = 32;

  TensorView cache;
  PageLayout page_layout = PageLayout::kLinear;
  TableView table;
  RowsView<Entry> rows;
  Span<uint8_t> values;  // [entries, 128]
  Span<float> scales;    // [entries]
  ErrorWord errors;      // Gets the position of the entry's first token.

  int64_t items() const { return ceil_div<int64_t>(scales.size, kItemEntries); }

  // Each lane looks up one entry. Then all lanes together copy the values of each entry.
  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    const int64_t first = item * kItemEntries;
    const int32_t count =
        narrow(scales.size - first < kItemEntries ? scales.size - first : kItemEntries);
    typename Warp::template PerLane<int32_t> pages;
    typename Warp::template PerLane<int32_t> page_rows;
    typename Warp::template PerLane<float> scale;
    const uint64_t found = warp.ballot([&](int32_t lane) {
      const Spot spot = lane < count ? find(warp, narrow(first + lane)) : Spot{};
      pages[lane] = spot.page.value;
      page_rows[lane] = spot.row;
      if (!spot.exists()) return false;
      const int32_t at = scale_byte(cache.layout.page_rows, spot.row);
      scale[lane] = warp.read(as<const float>(cache.slice(spot.page, at, 4)))[0];
      return true;
    });
    const uintptr_t bits = values.slice(0, 0).address() | cache.bytes.slice(0, 0).address() |
                           static_cast<uintptr_t>(cache.layout.page_stride_bytes);
    if (bits % sizeof(Quad) == 0) {
      move_values<Quad>(warp, first, count, found, pages, page_rows);
    } else {
      move_values<LooseQuad>(warp, first, count, found, pages, page_rows);
    }
    warp.each_lane([&](int32_t lane) {
      if ((found >> lane & 1U) != 0) store(warp, scales, first + lane, scale[lane]);
    });
  }

  template <class Warp>
  KVPROOF_DEVICE Spot find(Warp& warp, int32_t output) const {
    const Member<Entry> entry = rows.find(warp, output);
    if (entry.is_padding()) return {};
    const Position position = first_token(entry.index, table.layout.entry_tokens);
    const Spot spot = table.find(warp, entry.table_row, position);
    if (!spot.exists()) errors.report(warp, entry.row, position.value);
    return spot;
  }

  // A piece is 16 channels, which are contiguous in both layouts.
  template <class Word, class Warp, class Lanes>
  KVPROOF_DEVICE void move_values(Warp& warp, int64_t first, int32_t count, uint64_t found,
                                  const Lanes& pages, const Lanes& page_rows) const {
    const auto exists = [&](int32_t piece) { return (found >> piece / kTiles & 1U) != 0; };
    // The count is rounded up, because all lanes must call `value_of` together.
    warp.template stream<8>(
        ceil_div(count * kTiles, Warp::kLanes) * Warp::kLanes,
        [&](int32_t piece) {
          const PageIndex page{warp.value_of(pages, piece / kTiles)};
          const int32_t row = warp.value_of(page_rows, piece / kTiles);
          const int32_t at = value_byte(page_layout, row, piece % kTiles * kTile);
          return exists(piece) ? warp.read(as<const Word>(cache.slice(page, at, kTile)))[0]
                               : Word{};
        },
        [&](int32_t piece, Word word) {
          if (!exists(piece)) return;
          warp.write(as<Word>(
              values.slice(first * kEntryChannels + widen(piece) * kTile, kTile)))[0] = word;
        });
  }
};

}  // namespace kvproof::kernels
