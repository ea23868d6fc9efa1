// Which warp makes which pooled entry, from which tokens, and which lane has which channels.
// formulas.h has the conventions. A *token* is an element of the batch.
#pragma once

#include <cstdint>

#include "kernels/dense_formulas.h"

namespace kvproof::kernels {

// --- The items of WriteEntries: `row_items` for each row's ring, and then those of the tokens.

template <class Int>
KVPROOF_HOST_DEVICE Int ring_item_count(Int rows, Int row_items, Int entry_tokens) {
  return entry_tokens == 1 ? Int{0} : row_items * rows;
}

// The tokens that one item looks at. In long rows they close about one entry.
template <class Int>
KVPROOF_HOST_DEVICE Int item_token_count(WideOf<Int> tokens, WideOf<Int> rows, Int entry_tokens) {
  return tokens >= widen(entry_tokens) * rows ? entry_tokens : Int{1};
}

template <class Int>
KVPROOF_HOST_DEVICE WideOf<Int> entry_item_count(WideOf<Int> tokens, Int ring_items,
                                                 Int item_tokens) {
  return widen(ring_items) + ceil_div(tokens, widen(item_tokens));
}

// The last item's range may end after the batch.
template <class Int>
KVPROOF_HOST_DEVICE RangeOf<Int> tokens_of_item(WideOf<Int> item, Int ring_items, Int item_tokens) {
  const Int first = narrow(item - widen(ring_items)) * item_tokens;
  return {first, first + item_tokens};
}

// --- The tokens of an entry. They are counted `back` from the one that closes it, which has
// `before` tokens before it in its row.

template <class Int>
KVPROOF_HOST_DEVICE bool is_in_batch(Int back, Int before) {
  return back <= before;
}

template <class Int>
KVPROOF_HOST_DEVICE bool has_whole_entry(Int before, Int entry_tokens) {
  return before >= entry_tokens - 1;
}

// The row's token that closes an entry begun before this step, or -1.
template <class Int>
KVPROOF_HOST_DEVICE Int straddling_token(RangeOf<Int> row, PositionOf<Int> first,
                                         Int entry_tokens) {
  const Int token = row.first + entry_tokens - 1 - first.value % entry_tokens;
  return token < row.end && first.value % entry_tokens > 0 ? token : Int{-1};
}

// Of the entry's token number `first + at`. Past the entry's end, this gives the last token again.
template <class Int>
KVPROOF_HOST_DEVICE Int tokens_back(Int entry_tokens, Int first, Int at) {
  return larger(entry_tokens - 1 - first - at, Int{0});
}

// Where a token starts in an array of [tokens, 128].
template <class Int>
KVPROOF_HOST_DEVICE WideOf<Int> input_channel(Int token, Int back) {
  return widen(token - back) * kEntryChannels;
}

template <class Int>
KVPROOF_HOST_DEVICE Int ring_row_back(PositionOf<Int> last, Int back, Int ring_tokens) {
  return ring_row(PositionOf<Int>{last.value - back}, ring_tokens);
}

// The first token of a row that part number `part` stores in the ring. Each part then steps by the
// number of parts.
template <class Int>
KVPROOF_HOST_DEVICE Int first_for_ring(RangeOf<Int> row, Int ring_tokens, Int part) {
  return larger(row.first, row.end - ring_tokens) + part;
}

// --- Channels. Each lane has `per_lane` consecutive ones, which is an even number.

template <class Int>
KVPROOF_HOST_DEVICE Int lane_channel(Int lane, Int per_lane, Int index) {
  return lane * per_lane + index;
}

// The same channel in an array of [64, 2].
template <class Int>
KVPROOF_HOST_DEVICE GridSpotOf<Int> lane_pair(Int lane, Int per_lane, Int index) {
  return {lane * (per_lane / 2) + index / 2, index % 2};
}

// The same channel of the bias, which is [entry_tokens, 128].
template <class Int>
KVPROOF_HOST_DEVICE Int lane_bias(Int entry_tokens, Int back, Int lane, Int per_lane, Int index) {
  return (entry_tokens - 1 - back) * kEntryChannels + lane * per_lane + index;
}

// --- The tiles that GatherEntries moves: 16 channels, which are contiguous in both page layouts.

inline constexpr int32_t kEntryTiles = kEntryChannels / kTile;

template <class Int>
struct TileOf {
  Int entry;  // Among those of the item.
  Int channel;
};

// Rounded up, so that all lanes take the same number of turns.
template <class Int>
KVPROOF_HOST_DEVICE Int tile_count(Int entries, Int lanes) {
  return ceil_div(entries * kEntryTiles, lanes) * lanes;
}

template <class Int>
KVPROOF_HOST_DEVICE TileOf<Int> tile_of(Int tile) {
  return {tile / kEntryTiles, tile % kEntryTiles * kTile};
}

// In the output, for an item that starts at `first_entry`.
template <class Int>
KVPROOF_HOST_DEVICE WideOf<Int> tile_byte(WideOf<Int> first_entry, Int tile) {
  return first_entry * kEntryChannels + widen(tile) * kTile;
}

}  // namespace kvproof::kernels
