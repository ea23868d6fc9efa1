#include "proofs/triton/guessing/stated.h"

#include <algorithm>

#include "proofs/triton/views.h"

namespace kvproof::proofs::triton::guessing {
namespace {

// False only if they have no byte in common. Two columns of one table have none.
bool may_share_cells(const ttir::View& a, const ttir::View& b) {
  if (!may_overlap(a, b) || a.elements() == 0 || b.elements() == 0) return false;
  const auto may_lie_in = [](const ttir::View& inner, const ttir::View& outer) {
    if (!footprint_of(outer).is_exact) return true;
    const Algebra for_indices;
    Index any;
    for (const int64_t size : inner.shape) any.push_back(Algebra::fresh({0, size - 1}).value());
    const Symbolic first = offset_at(inner, any) + (inner.offset_bytes - outer.offset_bytes);
    for (int64_t byte = 0; byte < inner.element.bytes(); ++byte) {
      if (!is_inside(outer, first + byte, 1).is(false)) return true;
    }
    return false;
  };
  return may_lie_in(a, b) && may_lie_in(b, a);
}

}  // namespace

bool is_spoken_of(const Claim& stated, ViewId view) {
  const std::vector<ttir::View>& views = stated.launch.views;
  const auto meets = [&](ViewId other) {
    return other == view || (views[other].element.format == ttir::Format::kInteger &&
                             may_share_cells(views[other], views[view]));
  };
  const auto names_it = [&](const Relation& relation) {
    return std::ranges::any_of(relation.reads, meets, &Relation::Read::view);
  };
  return std::ranges::any_of(stated.facts, [&](const Facts& facts) {
    return meets(facts.view) || std::ranges::any_of(facts.relations, names_it);
  });
}

std::set<ViewId> unstated(const Claim& stated, const Flow& flow) {
  std::set<ViewId> views = flow.steering;
  std::erase_if(views, [&](ViewId view) { return is_spoken_of(stated, view); });
  return views;
}

bool is_left_open(const Claim& stated, const Flow& flow, const Cell& cell) {
  if (!flow.steering.contains(cell.view) || !is_spoken_of(stated, cell.view)) return false;
  ttir::View alone = stated.launch.views[cell.view];
  for (size_t axis = 0; axis < alone.shape.size(); ++axis) {
    alone.offset_bytes += cell.index[axis] * alone.strides[axis] * alone.element.bytes();
    alone.shape[axis] = 1;
  }
  const Algebra for_covers;
  return std::ranges::none_of(stated.facts, [&](const Facts& facts) {
    return facts.view == cell.view || covers(stated.launch.views[facts.view], alone);
  });
}

}  // namespace kvproof::proofs::triton::guessing
