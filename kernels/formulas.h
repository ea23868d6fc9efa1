// The address formulas, written once for the GPU, the CPU and a prover. `Int` is a 32-bit integer,
// and `widen` converts it to 64 bits. Divisions round down, and no dividend is negative.
//
// Kernels do no integer arithmetic of their own. It is all in this file, lookup.h and the other
// *_formulas.h, and the prover runs every function of those. scripts/check-addresses enforces both.
#pragma once

#include <cstdint>

#include "kernels/integers.h"
#include "kvproof/entry_format.h"
#include "kvproof/units.h"

namespace kvproof::kernels {

template <class Int>
KVPROOF_HOST_DEVICE Int ceil_div(Int count, Int size) {
  return (count + size - 1) / size;
}

// The guard on every column, table row and page.
template <class Int>
KVPROOF_HOST_DEVICE auto is_within(Int value, Int begin, Int end) {
  return begin <= value && value < end;
}

// --- Blocks, as the manager counts them

// This is also the ordinal of the token at position `tokens`.
template <class Int>
KVPROOF_HOST_DEVICE Int whole_blocks(Int tokens, Int block_tokens) {
  return tokens / block_tokens;
}

// The tokens that are left after the whole blocks.
template <class Int>
KVPROOF_HOST_DEVICE Int tail_tokens(Int tokens, Int block_tokens) {
  return tokens % block_tokens;
}

template <class Int>
KVPROOF_HOST_DEVICE Int blocks_for(Int tokens, Int block_tokens) {
  return ceil_div(tokens, block_tokens);
}

// The ordinal of the last token, or -1 if there are no tokens.
template <class Int>
KVPROOF_HOST_DEVICE Int last_ordinal(Int tokens, Int block_tokens) {
  return ceil_div(tokens, block_tokens) - 1;
}

// --- Tables

// Whole blocks are expanded, so this can exceed max_model_len / page_tokens.
template <class Int>
KVPROOF_HOST_DEVICE Int table_columns(Int max_model_len, Int block_tokens, Int pages_per_block) {
  return ceil_div(max_model_len, block_tokens) * pages_per_block;
}

// The table column of a block's page number `part`. The next formula gives that page's index.
template <class Int>
KVPROOF_HOST_DEVICE ColumnOf<Int> expanded_column(OrdinalOf<Int> ordinal, Int pages_per_block,
                                                  Int part) {
  return ColumnOf<Int>{ordinal.value * pages_per_block + part};
}

template <class Int>
KVPROOF_HOST_DEVICE PageIndexOf<Int> expanded_page(BlockIdOf<Int> block, Int pages_per_block,
                                                   Int part) {
  return PageIndexOf<Int>{block.value * pages_per_block + part};
}

template <class Int>
KVPROOF_HOST_DEVICE Int cell_index(Int table_row, Int columns, ColumnOf<Int> column) {
  return table_row * columns + column.value;
}

template <class Int>
KVPROOF_HOST_DEVICE ColumnOf<Int> column_of(PositionOf<Int> position, Int page_tokens) {
  return ColumnOf<Int>{position.value / page_tokens};
}

// --- Context parallelism. Runs of `interleave_tokens` are dealt to the ranks in turn.

template <class Int>
KVPROOF_HOST_DEVICE Int owner_rank(PositionOf<Int> position, Int ranks, Int interleave_tokens) {
  return position.value / interleave_tokens % ranks;
}

// The token's position among the tokens of its own rank.
template <class Int>
KVPROOF_HOST_DEVICE PositionOf<Int> local_position(PositionOf<Int> position, Int ranks,
                                                   Int interleave_tokens) {
  return PositionOf<Int>{position.value / interleave_tokens / ranks * interleave_tokens +
                         position.value % interleave_tokens};
}

// --- Drafts

// A row's drafts are numbered from 1. The tokens before them get 0.
template <class Int>
KVPROOF_HOST_DEVICE Int draft_number(Int draft_tokens, Int tokens_after) {
  return larger(draft_tokens - tokens_after, Int{0});
}

// --- Entries

template <class Int>
KVPROOF_HOST_DEVICE auto closes_entry(PositionOf<Int> position, Int entry_tokens) {
  return position.value % entry_tokens == entry_tokens - 1;
}

// The `index`th token of an entry.
template <class Int>
KVPROOF_HOST_DEVICE PositionOf<Int> token_of(EntryOf<Int> entry, Int entry_tokens, Int index) {
  return PositionOf<Int>{entry.value * entry_tokens + index};
}

// The first entry that is not complete at this position.
template <class Int>
KVPROOF_HOST_DEVICE EntryOf<Int> open_entry(PositionOf<Int> position, Int entry_tokens) {
  return EntryOf<Int>{(position.value + 1) / entry_tokens};
}

// --- Slots. A row of a page is one token, one entry, or one row of a ring.

template <class Int>
KVPROOF_HOST_DEVICE Int page_row(PositionOf<Int> position, Int page_tokens, Int entry_tokens) {
  return position.value % page_tokens / entry_tokens;
}

// Any `ring_tokens` consecutive positions get different rows.
template <class Int>
KVPROOF_HOST_DEVICE Int ring_row(PositionOf<Int> position, Int ring_tokens) {
  return position.value % ring_tokens;
}

template <class Int>
KVPROOF_HOST_DEVICE SlotOf<WideOf<Int>> slot_of(PageIndexOf<Int> page, Int page_rows, Int row) {
  return SlotOf<WideOf<Int>>{widen(page.value) * widen(page_rows) + widen(row)};
}

// The result has 64 bits, because a slot from a caller may have any value.
template <class Int>
KVPROOF_HOST_DEVICE PageIndexOf<WideOf<Int>> page_of(SlotOf<WideOf<Int>> slot, Int page_rows) {
  return PageIndexOf<WideOf<Int>>{slot.value / widen(page_rows)};
}

template <class Int>
KVPROOF_HOST_DEVICE Int row_of(SlotOf<WideOf<Int>> slot, Int page_rows) {
  return narrow(slot.value % widen(page_rows));
}

// --- Bytes. The formulas that return an `Int` count from the start of a page.

template <class Int>
KVPROOF_HOST_DEVICE ByteOffsetOf<WideOf<Int>> byte_offset(PageIndexOf<Int> page,
                                                          Int page_stride_bytes, Int in_page) {
  return ByteOffsetOf<WideOf<Int>>{widen(page.value) * widen(page_stride_bytes) + widen(in_page)};
}

// Keys, values, a latent, a rotary part or a state: [row, head, head_bytes] with free strides.
template <class Int>
struct KvPartOf {
  Int offset_bytes{};
  Int heads{};
  Int head_bytes{};
  Int row_stride_bytes{};
  Int head_stride_bytes{};
};

// Keys and values, or a latent and a rotary part. The second may be empty.
template <class T>
struct Both {
  T first;
  T second;

  KVPROOF_HOST_DEVICE const T& operator[](int32_t part) const { return part == 0 ? first : second; }
};

template <class Int>
KVPROOF_HOST_DEVICE Int head_byte(const KvPartOf<Int>& part, Int row, Int head) {
  return part.offset_bytes + row * part.row_stride_bytes + head * part.head_stride_bytes;
}

inline constexpr int32_t kTile = 16;

template <class Int>
KVPROOF_HOST_DEVICE Int value_byte(PageLayout layout, Int row, Int channel) {
  if (layout == PageLayout::kLinear) return row * kEntryChannels + channel;
  return row / kTile * (kTile * kEntryChannels) + channel / kTile * (kTile * kTile) +
         row % kTile * kTile + channel % kTile;
}

template <class Int>
KVPROOF_HOST_DEVICE Int scale_byte(Int page_rows, Int row) {
  return page_rows * kEntryChannels + row * 4;
}

inline constexpr int32_t kRingRowBytes = 2 * kEntryChannels;

// Half 0 holds the keys, and half 1 the gates.
template <class Int>
KVPROOF_HOST_DEVICE Int ring_byte(Int ring_tokens, Int half, Int row) {
  return (half * ring_tokens + row) * kRingRowBytes;
}

// --- Windows. The stale ordinals are [first_after_sinks, first_in_window or first_in_chunk).

template <class Int>
KVPROOF_HOST_DEVICE OrdinalOf<Int> first_after_sinks(Int sink_tokens, Int block_tokens) {
  return OrdinalOf<Int>{ceil_div(sink_tokens, block_tokens)};
}

template <class Int>
KVPROOF_HOST_DEVICE OrdinalOf<Int> first_in_window(Int history_tokens, Int window_tokens,
                                                   Int block_tokens) {
  return OrdinalOf<Int>{larger(history_tokens + 1 - window_tokens, Int{0}) / block_tokens};
}

template <class Int>
KVPROOF_HOST_DEVICE OrdinalOf<Int> first_in_chunk(Int history_tokens, Int chunk_tokens,
                                                  Int block_tokens) {
  return OrdinalOf<Int>{(history_tokens - history_tokens % chunk_tokens) / block_tokens};
}

}  // namespace kvproof::kernels
