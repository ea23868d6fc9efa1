// How a launch is cut into items, and where an element lies in a dense array or a ragged batch.
// formulas.h has the conventions. A formula that does not widen also serves with a 64-bit `Int`.
#pragma once

#include "kernels/formulas.h"

namespace kvproof::kernels {

// --- Pieces. `total` elements make ceil_div(total, size) pieces, of which the last may be short.

template <class Int>
struct PieceOf {
  Int first;
  Int count;
};

template <class Int>
struct RangeOf {
  Int first;
  Int end;
};

template <class Int>
KVPROOF_HOST_DEVICE PieceOf<Int> piece_of(Int index, Int size, Int total) {
  const Int first = index * size;
  return {first, total - first < size ? total - first : size};
}

// The `index`th element of a piece or a range.
template <class Int>
KVPROOF_HOST_DEVICE Int element_at(Int first, Int index) {
  return first + index;
}

// --- Grids: [rows, width], row after row.

template <class Int>
struct GridSpotOf {
  Int row;
  Int column;
};

template <class Int>
KVPROOF_HOST_DEVICE Int grid_size(Int rows, Int width) {
  return rows * width;
}

template <class Int>
KVPROOF_HOST_DEVICE Int grid_index(Int row, Int width, Int column) {
  return row * width + column;
}

template <class Int>
KVPROOF_HOST_DEVICE GridSpotOf<Int> grid_spot(Int index, Int width) {
  return {index / width, index % width};
}

// --- Heads. The dense form of a part is [tokens, heads, head_bytes].

template <class Int>
KVPROOF_HOST_DEVICE Int token_bytes(const KvPartOf<Int>& part) {
  return part.heads * part.head_bytes;
}

template <class Int>
KVPROOF_HOST_DEVICE WideOf<Int> dense_head_byte(const KvPartOf<Int>& part, WideOf<Int> token,
                                                Int head) {
  return (token * widen(part.heads) + widen(head)) * widen(part.head_bytes);
}

// The heads of a token that are adjacent in a page, and so can be moved as one run of bytes.
template <class Int>
struct HeadRunOf {
  Int heads;
  Int bytes;
};

template <class Int>
KVPROOF_HOST_DEVICE HeadRunOf<Int> head_run(const KvPartOf<Int>& part) {
  const Int heads = part.head_stride_bytes == part.head_bytes ? part.heads : Int{1};
  return {heads, heads * part.head_bytes};
}

// --- Ragged rows. Row `r` has the elements from `read_start(r)` up to `read_start(r + 1)`.

template <class Int>
struct RowPlaceOf {
  Int index;   // The element's position or entry.
  Int before;  // The elements of the row that come before it,
  Int after;   // and after it. One of the two is negative if the element is in another row.
};

template <class Int, class ReadStart>
KVPROOF_DEVICE RangeOf<Int> elements_of_row(Int row, ReadStart read_start) {
  return {read_start(row), read_start(row + 1)};
}

// `first_index` is the position or entry of the row's first element.
template <class Int>
KVPROOF_HOST_DEVICE RowPlaceOf<Int> place_in_row(Int element, RangeOf<Int> row, Int first_index) {
  const Int before = element - row.first;
  // The sum may overflow if the row is a wrong guess.
  return {wrapping_sum(first_index, before), before, row.end - element - 1};
}

// This is right for a decode step, and for a batch of one row.
template <class Int>
KVPROOF_HOST_DEVICE Int guessed_row(Int element, Int rows) {
  return element < rows ? element : rows - 1;
}

// One turn of a binary search. Keeps the half of `rows` that has the element, or returns false if
// only one row is left.
template <class Int, class ReadStart>
KVPROOF_DEVICE bool halve_rows(RangeOf<Int>& rows, Int element, ReadStart read_start) {
  if (rows.end - rows.first <= 1) return false;
  const Int middle = (rows.first + rows.end) / 2;
  (read_start(middle) <= element ? rows.first : rows.end) = middle;
  return true;
}

}  // namespace kvproof::kernels
