// From the pages of a pooled group to the linear arrays that an indexer scores.
#pragma once

#include <cstdint>

#include "kernels/copy.h"
#include "kernels/entry_formulas.h"
#include "kernels/lanes.h"
#include "kernels/views.h"

namespace kvproof::kernels {

// Copies the entries of each row. The outputs of padding stay as they are.
struct GatherEntries {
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
    const PieceOf<int64_t> piece = piece_of<int64_t>(item, kItemEntries, scales.size);
    const int64_t first = piece.first;
    const int32_t count = narrow(piece.count);
    typename Warp::template PerLane<int32_t> pages;
    typename Warp::template PerLane<int32_t> page_rows;
    typename Warp::template PerLane<float> scale;
    const uint64_t found = warp.ballot([&](int32_t lane) {
      const Spot spot = lane < count ? find(warp, narrow(element_at(first, widen(lane)))) : Spot{};
      pages[lane] = spot.page.value;
      page_rows[lane] = spot.row;
      if (!spot.exists()) return false;
      const int32_t at = scale_byte(cache.layout.page_rows, spot.row);
      scale[lane] = warp.read(as<const float>(cache.slice(spot.page, at, 4)))[0];
      return true;
    });
    if (are_multiples_of<Quad>(values.slice(0, 0).address(), cache.bytes.slice(0, 0).address(),
                               cache.layout.page_stride_bytes)) {
      move_values<Quad>(warp, first, count, found, pages, page_rows);
    } else {
      move_values<LooseQuad>(warp, first, count, found, pages, page_rows);
    }
    warp.each_lane([&](int32_t lane) {
      if (has_lane(found, lane)) store(warp, scales, element_at(first, widen(lane)), scale[lane]);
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

  template <class Word, class Warp, class Lanes>
  KVPROOF_DEVICE void move_values(Warp& warp, int64_t first, int32_t count, uint64_t found,
                                  const Lanes& pages, const Lanes& page_rows) const {
    const auto exists = [&](int32_t tile) { return has_lane(found, tile_of(tile).entry); };
    // All lanes must call `value_of` together, also for a tile that does not exist.
    warp.template stream<8>(
        tile_count(count, Warp::kLanes),
        [&](int32_t tile) {
          const auto [entry, channel] = tile_of(tile);
          const PageIndex page{warp.value_of(pages, entry)};
          const int32_t at = value_byte(page_layout, warp.value_of(page_rows, entry), channel);
          return exists(tile) ? warp.read(as<const Word>(cache.slice(page, at, kTile)))[0] : Word{};
        },
        [&](int32_t tile, Word word) {
          if (!exists(tile)) return;
          warp.write(as<Word>(values.slice(tile_byte(first, tile), kTile)))[0] = word;
        });
  }
};

}  // namespace kvproof::kernels
