#include "proofs/triton/guessing/flat_pools.h"

#include <algorithm>
#include <map>

#include "proofs/triton/guessing/pools.h"
#include "proofs/triton/guessing/stated.h"

namespace kvproof::proofs::triton::guessing {
namespace {

Sum part_with_cells(const Atoms& atoms, Sum sum) {
  std::erase_if(sum, [&](const auto& entry) { return !atoms.has_cell(entry.first); });
  return sum;
}

// The rows of one head, if a subscript goes in steps inside each of which a cell stays. That cell
// is in the same subscript, or in the next if the pool has an axis for the slots of a page.
std::optional<int64_t> rows_of_head(const ttir::Launch& launch, const Access& access, size_t at,
                                    const Tops& seen) {
  const auto& [along, index] = access.subscripts[at];
  const Sum atoms = without(sum_of(index), kNone);
  if (atoms.empty()) return {};
  const auto [head, steps] = *std::ranges::max_element(atoms, {}, &Sum::value_type::second);
  Sum slot = part_with_cells(seen.atoms, atoms);
  int64_t room = steps;
  if (atoms.size() == 1 && slot.empty() && at + 1 < access.subscripts.size()) {
    const Subscript& inner = access.subscripts[at + 1];
    slot = part_with_cells(seen.atoms, sum_of(inner.index));
    room = capped_product(steps, inner.along.size(launch));
  }
  if (slot.empty() || slot.contains(head) || seen.of(slot).value_or(0) >= room) return {};
  const int64_t all_steps = along.size(launch);
  if (steps <= 1 || all_steps <= steps || all_steps % steps != 0) return {};
  const int64_t heads = all_steps / steps;
  const int64_t rows = launch.views[along.view].shape[along.axes.front()];
  return rows % heads == 0 ? std::optional(rows / heads) : std::nullopt;
}

void split_axis(ttir::View& view, size_t axis, int64_t inner_rows) {
  const auto place = static_cast<ptrdiff_t>(axis);
  const int64_t heads = view.shape[axis] / inner_rows;
  const int64_t head_stride = view.strides[axis] * inner_rows;
  view.shape[axis] = inner_rows;
  view.shape.insert(view.shape.begin() + place, heads);
  view.strides.insert(view.strides.begin() + place, head_stride);
}

// Whether a guessed index takes that axis for the rows of a pool.
bool has_pool_rows(const Claim& stated, const ttir::Launch& launch, const Captured& captured,
                   ViewId pool, size_t axis) {
  const Flow flow = flow_of(launch);
  const Bounds bounds = bounds_of(launch, flow, seen_tops(launch, flow, captured));
  return std::ranges::any_of(bounds.upper, [&](const Bound& bound) {
    const ViewId index = flow.atoms[bound.cells.begin()->first].view;
    return bound.room.along.view == pool && bound.room.along.axes.front() == axis &&
           bound.use == Use::kIndex && !is_spoken_of(stated, index) &&
           what_is_indexed(launch, flow, index, bound) == Indexed::kPool;
  });
}

}  // namespace

std::optional<ttir::Launch> with_heads_apart(const Claim& stated, const Flow& flow,
                                             const Captured& captured) {
  const ttir::Launch& launch = stated.launch;
  const Tops seen = seen_tops(launch, flow, captured);
  std::map<ViewId, std::pair<size_t, int64_t>> splits;
  for (const Access& access : flow.accesses) {
    const bool has_facts = std::ranges::count(stated.facts, access.view, &Facts::view) > 0;
    if (has_facts || flow.steering.contains(access.view)) continue;
    for (size_t at = 0; at < access.subscripts.size(); ++at) {
      if (const std::optional<int64_t> rows = rows_of_head(launch, access, at, seen)) {
        splits.try_emplace(access.view, access.subscripts[at].along.axes.front(), *rows);
      }
    }
  }
  std::optional<ttir::Launch> found;
  for (const auto& [view, split] : splits) {
    ttir::Launch apart = found.value_or(launch);
    split_axis(apart.views[view], split.first, split.second);
    if (has_pool_rows(stated, apart, captured, view, split.first + 1)) found = std::move(apart);
  }
  return found;
}

}  // namespace kvproof::proofs::triton::guessing
