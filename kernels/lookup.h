// From a position to its page, slot and byte, with every guard on the way. The prover runs these
// very templates. formulas.h has the conventions.
#pragma once

#include <cstdint>

#include "kernels/formulas.h"

namespace kvproof::kernels {

// The pages that a pool backs with memory.
template <class Int>
struct PageRangeOf {
  PageIndexOf<Int> first;
  PageIndexOf<Int> end;

  KVPROOF_HOST_DEVICE bool contains(WideOf<Int> page) const {
    return is_within(page, widen(first.value), widen(end.value));
  }
};

enum class Mapping : uint8_t {
  kPaged,    // The position chooses the column.
  kPrivate,  // A ring or a state: the first cell serves every position.
};

// One rank's part in context parallelism.
template <class Int>
struct ShardOf {
  Int ranks = 1;
  Int rank = 0;
  Int interleave_tokens = 1;
};

template <class Int>
struct TableLayoutOf {
  Mapping mapping = Mapping::kPaged;
  Int rows = 0;
  Int columns = 0;
  Int pages_per_block = 1;
  Int page_tokens = 1;  // A ring's tokens; 1 for a state.
  Int entry_tokens = 1;
  PageRangeOf<Int> pages;
  ShardOf<Int> shard;
  bool has_draft_cells = false;  // After a state's own: one for the state after each draft.

  KVPROOF_HOST_DEVICE Int page_rows() const { return page_tokens / entry_tokens; }
};

template <class Int>
struct TensorLayoutOf {
  Int page_rows = 1;
  Int page_stride_bytes = 0;
  PageRangeOf<Int> pages;
};

// A page and a row in it, or no place at all.
template <class Int>
struct SpotOf {
  PageIndexOf<Int> page{-1};
  Int row = 0;

  KVPROOF_HOST_DEVICE bool exists() const { return page.value >= 0; }
};

// --- Writing a table

// Whether the ordinal has cells in that row, and the block is in the pool or is kNoBlock.
template <class Int>
KVPROOF_HOST_DEVICE bool may_update(const TableLayoutOf<Int>& table, Int table_row,
                                    OrdinalOf<Int> ordinal, BlockIdOf<Int> block) {
  return is_within(table_row, Int{0}, table.rows) &&
         is_within(ordinal.value, Int{0}, table.columns / table.pages_per_block) &&
         (block.value == kNoBlock.value ||
          table.pages.contains(widen(block.value) * widen(table.pages_per_block)));
}

template <class Int>
struct CellWriteOf {
  Int index;
  PageIndexOf<Int> page;
};

// One of the `pages_per_block` writes of an update.
template <class Int>
KVPROOF_HOST_DEVICE CellWriteOf<Int> cell_write(const TableLayoutOf<Int>& table, Int table_row,
                                                OrdinalOf<Int> ordinal, BlockIdOf<Int> block,
                                                Int part) {
  const ColumnOf<Int> column = expanded_column(ordinal, table.pages_per_block, part);
  return {cell_index(table_row, table.columns, column),
          block.value == kNoBlock.value ? PageIndexOf<Int>{kBadPageIndex.value}
                                        : expanded_page(block, table.pages_per_block, part)};
}

// --- Reading a table

// None for padding, a position outside the table, or a cell that names no page of the pool.
template <class Int, class ReadCell>
KVPROOF_DEVICE SpotOf<Int> find_spot(const TableLayoutOf<Int>& table, Int table_row,
                                     PositionOf<Int> position, ReadCell read_cell) {
  if (position.value < 0 || !is_within(table_row, Int{0}, table.rows)) return {};
  const bool paged = table.mapping == Mapping::kPaged;
  const ColumnOf<Int> column = paged ? column_of(position, table.page_tokens) : ColumnOf<Int>{0};
  if (column.value >= table.columns) return {};
  const PageIndexOf<Int> page = read_cell(cell_index(table_row, table.columns, column));
  if (!table.pages.contains(widen(page.value))) return {};
  return {page, paged ? page_row(position, table.page_tokens, table.entry_tokens)
                      : ring_row(position, table.page_tokens)};
}

// The token's position on this rank, by which the rank's table is indexed. It is -1 for another
// rank's token, and for a negative position.
template <class Int>
KVPROOF_HOST_DEVICE PositionOf<Int> stored_position(const ShardOf<Int>& shard,
                                                    PositionOf<Int> position) {
  if (position.value < 0) return PositionOf<Int>{-1};
  if (shard.ranks == 1) return position;
  const bool is_own = owner_rank(position, shard.ranks, shard.interleave_tokens) == shard.rank;
  return is_own ? local_position(position, shard.ranks, shard.interleave_tokens)
                : PositionOf<Int>{-1};
}

// As `find_spot`, but the state after a draft goes to its own cell. The batch row ends in
// `draft_tokens` drafts, and `tokens_after` tokens follow this one.
template <class Int, class ReadCell>
KVPROOF_DEVICE SpotOf<Int> spot_to_write(TableLayoutOf<Int> table, Int table_row,
                                         PositionOf<Int> position, Int draft_tokens,
                                         Int tokens_after, ReadCell read_cell) {
  if (table.has_draft_cells && position.value >= 0) {
    table.mapping = Mapping::kPaged;
    position = PositionOf<Int>{draft_number(draft_tokens, tokens_after)};
  }
  return find_spot(table, table_row, position, read_cell);
}

// A token that closes no entry has no slot either.
template <class Int>
KVPROOF_HOST_DEVICE SlotOf<WideOf<Int>> slot_to_write(const TableLayoutOf<Int>& table,
                                                      SpotOf<Int> spot, PositionOf<Int> position) {
  if (!spot.exists() || !closes_entry(position, table.entry_tokens)) {
    return SlotOf<WideOf<Int>>{widen(-1)};
  }
  return slot_of(spot.page, table.page_rows(), spot.row);
}

// The position by which to find an entry; -1 for one that no request can have.
template <class Int>
KVPROOF_HOST_DEVICE PositionOf<Int> first_token(EntryOf<Int> entry, Int entry_tokens) {
  const bool can_exist = is_within(entry.value, Int{0}, Int{kMaxModelLen} / entry_tokens);
  return can_exist ? token_of(entry, entry_tokens, Int{0}) : PositionOf<Int>{-1};
}

// --- Tensors

// None for a negative slot, and for one outside the pool.
template <class Int>
KVPROOF_HOST_DEVICE SpotOf<Int> spot_of_slot(const TensorLayoutOf<Int>& tensor,
                                             SlotOf<WideOf<Int>> slot) {
  if (slot.value < 0) return {};
  const WideOf<Int> page = page_of(slot, tensor.page_rows).value;
  if (!tensor.pages.contains(page)) return {};
  return {PageIndexOf<Int>{narrow(page)}, row_of(slot, tensor.page_rows)};
}

// From the first byte that is backed with memory.
template <class Int>
KVPROOF_HOST_DEVICE WideOf<Int> offset_in_tensor(const TensorLayoutOf<Int>& tensor,
                                                 PageIndexOf<Int> page, Int in_page) {
  return byte_offset(page, tensor.page_stride_bytes, in_page).value -
         byte_offset(tensor.pages.first, tensor.page_stride_bytes, Int{0}).value;
}

// --- Top-k

// One column of a query's list: the tokens of its picks, then those of its open entry, then -1.
template <class Int, class ReadPick>
KVPROOF_DEVICE PositionOf<Int> listed_token(PositionOf<Int> query, Int entry_tokens, Int pick_count,
                                            Int column, ReadPick read_pick) {
  const PositionOf<Int> none{-1};
  if (!is_within(query.value, Int{0}, Int{kMaxModelLen})) return none;
  const EntryOf<Int> open = open_entry(query, entry_tokens);
  const Int used = open.value < pick_count ? open.value : pick_count;
  const Int index = column / entry_tokens;
  if (index > used) return none;
  const EntryOf<Int> entry = index < used ? read_pick(index) : open;
  if (index < used && !is_within(entry.value, Int{0}, open.value)) return none;
  const PositionOf<Int> token = token_of(entry, entry_tokens, column % entry_tokens);
  return token.value <= query.value ? token : none;
}

// There is no slot if the spot does not exist, or if the slot would exceed `largest`.
template <class Int>
KVPROOF_HOST_DEVICE SlotOf<WideOf<Int>> slot_to_attend(SpotOf<Int> spot, Int page_stride_rows,
                                                       WideOf<Int> largest) {
  const SlotOf<WideOf<Int>> none{widen(-1)};
  if (!spot.exists()) return none;
  const SlotOf<WideOf<Int>> slot = slot_of(spot.page, page_stride_rows, spot.row);
  return slot.value <= largest ? slot : none;
}

}  // namespace kvproof::kernels
