#include "proofs/triton/views.h"

#include <algorithm>
#include <numeric>

namespace kvproof::proofs::triton {

Truth is_inside(const ttir::View& view, const Symbolic& offset, int64_t size_bytes) {
  const ttir::Footprint footprint = footprint_of(view);
  if (!footprint.is_exact) throw ttir::Unsupported("`" + view.name + "`, whose rows overlap");
  Truth inside = offset >= 0;
  Symbolic rest = offset;
  for (const auto& [stride_bytes, count] : footprint.levels) {
    inside = inside && rest < Wide{stride_bytes} * count;
    rest = rest % stride_bytes;
  }
  return inside && rest <= footprint.run_bytes - size_bytes;
}

Index index_at(const ttir::View& view, Symbolic offset) {
  std::vector<size_t> axes(view.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](size_t axis) { return std::pair(-view.strides[axis], axis); });
  Index index(axes.size());
  for (const size_t axis : axes) {
    if (view.shape[axis] <= 1 || view.strides[axis] == 0) continue;
    const Wide stride_bytes = Wide{view.strides[axis]} * view.element.bytes();
    index[axis] = offset / stride_bytes;
    offset = offset % stride_bytes;
  }
  return index;
}

Symbolic offset_at(const ttir::View& view, const Index& index) {
  Symbolic elements;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    elements = elements + index[axis] * view.strides[axis];
  }
  return elements * view.element.bytes();
}

Truth has_index(const ttir::View& view, const Index& index) {
  Truth has = true;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    has = has && is_in(index[axis], {0, view.shape[axis] - 1});
  }
  return has;
}

Index index_of_element(const std::vector<int64_t>& shape, Symbolic place) {
  Index index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = axis == 0 ? place : place % shape[axis];
    place = place / shape[axis];
  }
  return index;
}

bool may_overlap(const ttir::View& a, const ttir::View& b) {
  return a.storage == b.storage && a.offset_bytes < b.offset_bytes + b.span_bytes() &&
         b.offset_bytes < a.offset_bytes + a.span_bytes();
}

bool covers(const ttir::View& outer, const ttir::View& inner) {
  const int64_t size_bytes = inner.element.bytes();
  const int64_t shift_bytes = inner.offset_bytes - outer.offset_bytes;
  if (!may_overlap(outer, inner) || outer.dtype != inner.dtype || shift_bytes % size_bytes != 0) {
    return false;
  }
  Index any;
  for (const int64_t size : inner.shape) any.push_back(Algebra::fresh({0, size - 1}).value());
  return is_inside(outer, offset_at(inner, any) + shift_bytes, size_bytes).is(true);
}

}  // namespace kvproof::proofs::triton
