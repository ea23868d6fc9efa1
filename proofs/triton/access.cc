#include "proofs/triton/access.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "proofs/triton/loop.h"
#include "proofs/triton/narrowing.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton {
namespace {

constexpr int32_t kMostParts = 128;

// Said axis by axis, which spares the solver an equation with huge factors.
Truth is_same_place(const ttir::View& view, Symbolic a, Symbolic b) {
  std::vector<int64_t> strides = view.strides;
  std::ranges::sort(strides, std::greater<>());
  Truth same = true;
  for (const int64_t stride : strides) {
    if (stride <= 1) break;
    const Wide stride_bytes = Wide{stride} * view.element.bytes();
    same = same && a / stride_bytes == b / stride_bytes;
    a = a % stride_bytes;
    b = b % stride_bytes;
  }
  return same && a == b;
}

Index any_program(const ttir::Launch& launch, const std::string& name) {
  Index ids;
  for (const int32_t count : launch.grid) {
    ids.push_back(Algebra::variable(absl::StrCat(name, ".program.", ids.size()), {0, count - 1},
                                    Role::kProgram));
  }
  return ids;
}

std::optional<size_t> axis_that_chooses_tensors(World& world, const Index& ids) {
  Scope program(world, ids);
  std::vector<Symbolic> views;
  for (const ttir::Op& op : world.kernel.ops) {
    if (op.code != ttir::Code::kIntegerToPointer || !world.kernel.type(op.results[0]).shape.empty())
      continue;
    views.push_back(on_any_trips(program, op.block, "a").lane(op.results[0]).view);
  }
  for (size_t axis = 0; axis < ids.size(); ++axis) {
    const auto is_the_id = [&](const Atom& atom) { return alike(atom.value(), ids[axis]); };
    if (!ids[axis].is_number() && world.launch.grid[axis] <= kMostParts &&
        depends_on(views, is_the_id))
      return axis;
  }
  return {};
}

}  // namespace

Truth Access::is_inside() const {
  const ttir::Launch& launch = scope->world.launch;
  Truth inside = false;
  for (const ttir::ViewId view : views) {
    inside = inside || (pointer.view == view &&
                        triton::is_inside(launch.views[view], pointer.meant, size_bytes) &&
                        (pointer.meant + launch.address_of(view)) % size_bytes == 0);
  }
  return inside;
}

Index Access::choices() const {
  Index all = scope->program;
  all.insert(all.end(), scope->trips.begin(), scope->trips.end());
  all.insert(all.end(), lane.begin(), lane.end());
  return all;
}

std::deque<Programs> parts_of_grid(World& world) {
  const Index ids = any_program(world.launch, "a");
  const Index other_ids = any_program(world.launch, "b");
  std::deque<Programs> parts;
  const std::optional<size_t> axis = axis_that_chooses_tensors(world, ids);
  if (!axis) parts.emplace_back(world, ids, other_ids);
  for (int32_t id = 0; axis && id < world.launch.grid[*axis]; ++id) {
    std::array both = {ids, other_ids};
    both[0][*axis] = both[1][*axis] = id;
    parts.emplace_back(world, both[0], both[1]);
  }
  return parts;
}

Scope& on_any_trips(Scope& program, ttir::BlockId block, const std::string& name) {
  const ttir::OpId id = loop_around(program.world.kernel, block);
  if (id == ttir::kNone) return program;
  Loop& loop = on_any_trips(program, program.world.kernel.ops[id].block, name).loop(id);
  return loop.at(loop.any_trip(name));
}

Access access_of(Scope& program, ttir::OpId id, const Names& names) {
  const ttir::Op& op = program.world.kernel.ops[id];
  const ttir::Type& type = program.world.kernel.type(op.operands[0]);
  Scope& scope = on_any_trips(program, op.block, names.trips);
  Index lane;
  for (const int64_t size : type.shape) {
    lane.push_back(Algebra::variable(absl::StrCat(names.lane, ".lane.", lane.size(), ".of.", size),
                                     {0, size - 1}, Role::kLane));
  }
  Truth is_live = scope.path(op.block);
  if (const std::optional<ttir::ValueId> mask = op.mask(); mask && !is_live.is(false)) {
    is_live = is_live && scope.truth(*mask, lane);
  }
  Lane pointer = is_live.is(false) ? Lane() : scope.lane(op.operands[0], lane);
  Narrowing where_live(is_live);
  for (Symbolic* part : {&pointer.meant, &pointer.view}) *part = where_live(*part);
  for (Truth* part : {&pointer.wrapped, &pointer.padded, &pointer.sunk}) *part = where_live(*part);
  return {id,
          &op,
          &scope,
          lane,
          is_live,
          pointer,
          type.scalar.bytes(),
          views_of(program.world.launch, pointer)};
}

bool may_share_memory(const Access& a, const Access& b) {
  const std::vector<ttir::View>& views = a.scope->world.launch.views;
  return std::ranges::any_of(a.views, [&](ttir::ViewId one) {
    return std::ranges::any_of(
        b.views, [&](ttir::ViewId other) { return may_overlap(views[one], views[other]); });
  });
}

Truth touch_one_byte(const Access& a, const Access& b) {
  const std::vector<ttir::View>& views = a.scope->world.launch.views;
  Truth meet = false;
  for (const ttir::ViewId one : a.views) {
    for (const ttir::ViewId other : b.views) {
      if (!may_overlap(views[one], views[other])) continue;
      const Symbolic& x = a.pointer.meant;
      const Symbolic y = b.pointer.meant + (views[other].offset_bytes - views[one].offset_bytes);
      const Truth overlap = a.size_bytes == b.size_bytes
                                ? is_same_place(views[one], x, y)
                                : x < y + b.size_bytes && y < x + a.size_bytes;
      meet = meet || (a.pointer.view == one && b.pointer.view == other && overlap);
    }
  }
  if (meet.is(false)) return meet;
  return meet && a.is_live && b.is_live && a.is_inside() && b.is_inside() && !a.pointer.wrapped &&
         !b.pointer.wrapped;
}

}  // namespace kvproof::proofs::triton
