// Where an offset lies in a view. Offsets are in bytes from the view's first element.
#pragma once

#include "proofs/triton/lane.h"
#include "ttir/launch.h"

namespace kvproof::proofs::triton {

// Throws ttir::Unsupported if the view's rows overlap irregularly.
Truth is_inside(const ttir::View& view, const Symbolic& offset, int64_t size_bytes);
// Of an offset that is inside.
Index index_at(const ttir::View& view, Symbolic offset);
Symbolic offset_at(const ttir::View& view, const Index& index);
Truth has_index(const ttir::View& view, const Index& index);
// Of the element that comes at this place, when the last axis runs fastest.
Index index_of_element(const std::vector<int64_t>& shape, Symbolic place);

// False only if they have no byte in common.
bool may_overlap(const ttir::View& a, const ttir::View& b);
// True only if each element of `inner` is one of `outer`.
bool covers(const ttir::View& outer, const ttir::View& inner);

}  // namespace kvproof::proofs::triton
