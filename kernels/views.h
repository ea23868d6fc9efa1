// The arguments that kernels share: small, non-owning, and trusted to describe their memory.
#pragma once

#include <cstdint>

#include "kernels/formulas.h"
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

// The pages that a pool backs with memory.
struct PageRange {
  PageIndex first;
  PageIndex end;

  KVPROOF_HOST_DEVICE bool contains(int64_t page) const {
    return is_within<int64_t>(page, first.value, end.value);
  }
};

enum class Mapping : uint8_t {
  kPaged,    // The position chooses the column.
  kPrivate,  // A ring or a state: the one cell serves every position.
};

struct TableLayout {
  Mapping mapping = Mapping::kPaged;
  int32_t rows = 0;
  int32_t columns = 0;
  int32_t pages_per_block = 1;
  int32_t page_tokens = 1;  // A ring's tokens; 1 for a state.
  int32_t entry_tokens = 1;
  PageRange pages;

  KVPROOF_HOST_DEVICE int32_t page_rows() const { return page_tokens / entry_tokens; }
};

// A row of a page, or of none.
struct Spot {
  PageIndex page{-1};
  int32_t row = 0;

  KVPROOF_HOST_DEVICE bool exists() const { return page.value >= 0; }
};

struct TableView {
  TableLayout layout;
  Span<PageIndex> cells;  // [rows, columns]

  // None for a position outside the table, or a cell that names no page of the pool.
  template <class Warp>
  KVPROOF_DEVICE Spot find(Warp& warp, int32_t table_row, Position position) const {
    if (position.value < 0 || !is_within(table_row, 0, layout.rows)) return {};
    const bool paged = layout.mapping == Mapping::kPaged;
    const Column column = paged ? column_of(position, layout.page_tokens) : Column{0};
    if (!is_within(column.value, 0, layout.columns)) return {};
    const PageIndex page = load(warp, cells, cell_index(table_row, layout.columns, column));
    if (!layout.pages.contains(page.value)) return {};
    return {page, paged ? page_row(position, layout.page_tokens, layout.entry_tokens)
                        : ring_row(position, layout.page_tokens)};
  }
};

struct TensorLayout {
  int32_t page_rows = 1;
  int32_t page_stride_bytes = 0;
  PageRange pages;
};

// One layer's cache.
struct TensorView {
  TensorLayout layout;
  Span<uint8_t> bytes;  // From the first page on.

  // None for a negative slot, which means "skip"; also, with a report, for one outside the pool.
  template <class Warp>
  KVPROOF_DEVICE Spot find(Warp& warp, Slot slot, ErrorWord errors, int64_t index) const {
    if (slot.value < 0) return {};
    const int64_t page = page_of(slot, layout.page_rows).value;
    if (layout.pages.contains(page))
      return {PageIndex{narrow(page)}, row_of(slot, layout.page_rows)};
    errors.report(warp, 0, index);
    return {};
  }

  KVPROOF_HOST_DEVICE Slice<uint8_t> slice(PageIndex page, int32_t in_page, int32_t count) const {
    const ByteOffset origin = byte_offset(layout.pages.first, layout.page_stride_bytes, 0);
    const ByteOffset offset = byte_offset(page, layout.page_stride_bytes, in_page);
    return bytes.slice(offset.value - origin.value, count);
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
    int32_t row = 0;
    auto end = static_cast<int32_t>(table_rows.size);
    if (element >= start[end]) return {};
    while (end - row > 1) {
      const int32_t middle = (row + end) / 2;
      (start[middle] <= element ? row : end) = middle;
    }
    const int32_t before = element - start[row];
    return {row, load(warp, table_rows, row), Index{load(warp, firsts, row).value + before}, before,
            start[row + 1] - element - 1};
  }
};

using BatchView = RowsView<Position>;

}  // namespace kvproof::kernels
