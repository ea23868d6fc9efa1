#include "proofs/triton/scope.h"

#include <algorithm>

#include "proofs/triton/loop.h"
#include "proofs/triton/reductions.h"
#include "proofs/triton/shapes.h"
#include "proofs/triton/sources.h"

namespace kvproof::proofs::triton {
namespace {

using ttir::Code;
using ttir::kNone;
using ttir::Reading;

constexpr int32_t kMostDepth = 1000;
constexpr int64_t kDescentsBetweenPolls = 256;

Index with_trip(Index trips, const Symbolic& trip) {
  trips.push_back(trip);
  return trips;
}

Lane constant_lane(const ttir::Op& op, const ttir::Type& type, const Index& index) {
  const std::vector<std::string> literals = op.literals();
  Symbolic place;
  for (size_t axis = 0; axis < index.size(); ++axis) place = place * type.shape[axis] + index[axis];
  return by_cases(place, {0, std::ssize(literals) - 1}, [&](Wide at) {
    return Symbolic(ttir::integer_of(literals[static_cast<size_t>(at)]));
  });
}

}  // namespace

std::vector<ttir::ViewId> views_of(const ttir::Launch& launch, const Lane& pointer) {
  const Range range = pointer.view.range();
  std::vector<ttir::ViewId> views;
  for (Wide view = std::max<Wide>(range.least, 0);
       view <= range.most && view < std::ssize(launch.views); ++view) {
    if (!(pointer.view == view).is(false)) views.push_back(static_cast<ttir::ViewId>(view));
  }
  return views;
}

ttir::OpId loop_around(const ttir::Kernel& kernel, ttir::BlockId block) {
  const ttir::OpId parent = kernel.blocks[block].parent;
  if (parent == kNone) return kNone;
  const ttir::Op& op = kernel.ops[parent];
  if (op.code == Code::kFor || op.code == Code::kWhile) return parent;
  if (op.code != Code::kIf) throw ttir::Unsupported("what is inside " + op_words(op));
  return loop_around(kernel, op.block);
}

std::string op_words(const ttir::Op& op) { return op.name + " at " + short_place(op); }

World::Descent::Descent(World& world) : world_(world) {
  if (++world.descents % kDescentsBetweenPolls == 0 && world.questions.is_late()) throw OutOfTime();
  if (world.depth == kMostDepth) {
    throw ttir::Unsupported("a chain of over " + std::to_string(kMostDepth) + " operations");
  }
  ++world.depth;
}

Scope::Scope(World& shared, Index ids)
    : world(shared), program(std::move(ids)), kernel_(shared.kernel) {}

Scope::Scope(Scope& outer, ttir::OpId loop, const Symbolic& trip, Arguments arguments,
             std::function<Truth()> is_entered)
    : world(outer.world),
      program(outer.program),
      trips(with_trip(outer.trips, trip)),
      kernel_(outer.kernel_),
      outer_(&outer),
      loop_(loop),
      arguments_(std::move(arguments)),
      is_entered_(std::move(is_entered)) {}

Scope::~Scope() = default;

Scope& Scope::home_of(ttir::BlockId block) {
  const ttir::OpId loop = loop_around(kernel_, block);
  Scope* home = this;
  while (home->loop_ != loop) home = home->outer_;
  return *home;
}

Loop& Scope::loop(ttir::OpId op) {
  Scope& home = home_of(kernel_.ops[op].block);
  if (!home.loops_.contains(op)) home.loops_[op] = std::make_unique<Loop>(home, op);
  return *home.loops_[op];
}

Atom& Scope::fresh(const Range& range, std::string approximation, Role role) const {
  Atom& atom = Algebra::fresh(range, std::move(approximation), role);
  atom.operands = trips;
  return atom;
}

Lane Scope::unknown(const ttir::Type& type, const std::string& what, Role role) const {
  if (type.is_pointer) throw ttir::Unsupported("a pointer that is " + what);
  const int bits = type.scalar.bits;
  return fresh(bits == 1 ? Range{0, 1} : signed_range(bits), what, role).value();
}

Truth Scope::perhaps(const Truth& truth, const std::string& what) const {
  return truth.is(false) ? truth : fresh({0, 1}, what).value() == 1;
}

Lane Scope::lane(ttir::ValueId id, const Index& index) {
  const ttir::Value& value = kernel_.values[id];
  if (value.type.shape.empty() && !index.empty()) return lane(id);
  Scope& home = home_of(value.block);
  std::pair key(id, key_of(index));
  if (const auto known = home.lanes_.find(key); known != home.lanes_.end()) return known->second;
  const World::Descent descent(world);
  Lane found = value.op == kNone ? home.argument(value, index) : home.result(id, index);
  return home.lanes_.emplace(std::move(key), std::move(found)).first->second;
}

Truth Scope::truth(ttir::ValueId value, const Index& index) {
  return is_set(lane(value, index).value);
}

void Scope::for_edges(ttir::BlockId block,
                      const std::function<void(const Truth&, std::vector<ttir::ValueId>)>& take) {
  for (const ttir::BlockId from : kernel_.body) {
    const ttir::Op& jump = kernel_.last_op(from);
    for (size_t at = 0; at < jump.successors.size(); ++at) {
      if (jump.successors[at] != block) continue;
      if (kernel_.can_jump(block, from)) {
        throw ttir::Unsupported("a loop of jumps, at " + short_place(jump));
      }
      if (jump.code == Code::kOther) throw ttir::Unsupported(op_words(jump));
      const Truth condition = jump.code == Code::kBranch ? truth(jump.operands[0]) : true;
      take(path(from) && (at == 0 ? condition : !condition), kernel_.passed(jump, at));
    }
  }
}

Truth Scope::path(ttir::BlockId block) {
  Scope& home = home_of(block);
  if (const auto known = home.paths_.find(block); known != home.paths_.end()) return known->second;
  const Truth found = home.new_path(block);
  return home.paths_.emplace(block, found).first->second;
}

Truth Scope::new_path(ttir::BlockId block) {
  const ttir::OpId parent = kernel_.blocks[block].parent;
  if (parent == kNone) {
    Truth any = block == kernel_.body.front();
    for_edges(block, [&](const Truth& is_taken, const auto&) { any = any || is_taken; });
    return any;
  }
  const ttir::Op& op = kernel_.ops[parent];
  const ttir::BlockId first = op.regions[0][0];
  if (op.code == Code::kIf) {
    const Truth outside = path(op.block);
    if (outside.is(false)) return false;
    return outside && (block == first ? truth(op.operands[0]) : !truth(op.operands[0]));
  }
  if (block == first) return path(op.block) && is_entered_();
  return path(first) && truth(kernel_.last_op(first).operands[0]);
}

Lane Scope::parameter(const ttir::Value& value) const {
  const ttir::Argument& given = world.launch.arguments[value.place];
  const int bits = value.type.is_pointer ? 64 : value.type.scalar.bits;
  Lane lane(
      ttir::read_as<Wide>(bits == 1 ? Reading::kUnsigned : Reading::kSigned, given.integer, bits));
  if (given.view != kNone) {
    lane.view = given.view;
  } else if (bits == 64) {
    const ttir::ViewId view = view_holding(world.launch, given.integer);
    if (view != kNone && value.type.is_pointer) lane = lane.value - world.launch.address_of(view);
    lane.view = view;
  }
  return lane;
}

Lane Scope::argument(const ttir::Value& value, const Index& index) {
  if (value.block == kernel_.body.front()) return parameter(value);
  if (loop_ == kNone) {
    std::optional<Lane> chosen;
    for_edges(value.block, [&](const Truth& is_taken, const std::vector<ttir::ValueId>& passed) {
      const Lane one = lane(passed[value.place], index);
      chosen = chosen ? choose_lane(is_taken, one, *chosen) : one;
    });
    return chosen.value_or(Lane());
  }
  const ttir::BlockId first = kernel_.ops[loop_].regions[0][0];
  if (value.block == first) return arguments_(value.place, index);
  return lane(kernel_.last_op(first).operands[1 + value.place], index);
}

Lane Scope::result(ttir::ValueId id, const Index& index) {
  const ttir::Value& value = kernel_.values[id];
  const ttir::Op& op = kernel_.ops[value.op];
  if (const auto source = source_index(kernel_, id, index)) return lane(op.operands[0], *source);
  switch (op.code) {
    case Code::kConstant:
      return constant_lane(op, value.type, index);
    case Code::kInteger:
      return integer(op, index);
    case Code::kSelect:
    case Code::kIf:
      return select(id, index);
    case Code::kProgramId:
      return program.at(op.number("axis"));
    case Code::kProgramCount:
      return Symbolic(world.launch.grid.at(op.number("axis")));
    case Code::kRange:
      return index[0] + op.number("start");
    case Code::kJoin: {
      const Index half(index.begin(), index.end() - 1);
      return choose_lane(index.back() == 0, lane(op.operands[0], half), lane(op.operands[1], half));
    }
    case Code::kGather:
      return gathered(*this, op, index);
    case Code::kReduce:
    case Code::kScan:
      return combined(*this, id, index);
    case Code::kBitcast: {
      const ttir::Type& from = kernel_.type(op.operands[0]);
      if (from.is_pointer || from.is_integer()) return lane(op.operands[0], index);
      break;
    }
    case Code::kAddPointer:
    case Code::kIntegerToPointer:
    case Code::kPointerToInteger:
      return pointer(op, index);
    case Code::kLoad:
      return load(value.op, index);
    case Code::kFor:
    case Code::kWhile:
      return loop(value.op).result(value.place, index);
    default:
      break;
  }
  return unknown(value.type, "the result of " + op_words(op));
}

Lane Scope::integer(const ttir::Op& op, const Index& index) {
  const ttir::Type& type = kernel_.type(op.results[0]);
  const int bits = kernel_.type(op.operands[0]).scalar.bits;
  const Lane a = lane(op.operands[0], index);
  const Lane b = op.operands.size() > 1 ? lane(op.operands[1], index) : Lane();
  const std::string what = "the result of " + op_words(op);
  try {
    const Lane defined = integer_lane(op.integer_op, a, b, bits);
    const Truth is_undefined = ttir::is_undefined(op.integer_op, b.value, bits);
    if (is_undefined.is(false)) return defined;
    return choose_lane(is_undefined, unknown(type, what + ", which can be undefined"), defined);
  } catch (const ttir::Unsupported&) {
    Lane any = unknown(type, what + ", which is huge");
    any.wrapped = perhaps(true, what);
    return any.inherit(a).inherit(b);
  }
}

Lane Scope::select(ttir::ValueId id, const Index& index) {
  const ttir::Value& value = kernel_.values[id];
  const ttir::Op& op = kernel_.ops[value.op];
  const auto arm = [&](size_t which) {
    return op.code == Code::kSelect ? op.operands[1 + which]
                                    : kernel_.last_op(op.regions[which][0]).operands[value.place];
  };
  const Truth is_first = truth(op.operands[0], index);
  if (is_first.atom == nullptr) return lane(arm(is_first.is(true) ? 0 : 1), index);
  std::array arms = {lane(arm(0), index), lane(arm(1), index)};
  // Padding that is found and replaced by zero is still padding.
  for (const size_t which : {0, 1}) {
    const Lane& other = arms[1 - which];
    const bool is_marked = !other.padded.is(false) || !other.sunk.is(false);
    if (!arms[which].value.is(0) || value.type.is_pointer || !is_marked ||
        !is_test_of(kernel_, op.operands[0], arm(1 - which))) {
      continue;
    }
    arms[which].padded = arms[which].padded || arms[1 - which].padded;
    arms[which].sunk = arms[which].sunk || arms[1 - which].sunk;
  }
  return choose_lane(is_first, arms[0], arms[1]);
}

Lane Scope::pointer(const ttir::Op& op, const Index& index) {
  Lane made = lane(op.operands[0], index);
  if (op.code == Code::kAddPointer) {
    const int bits = kernel_.type(op.operands[1]).scalar.bits;
    const int64_t element_bytes = kernel_.type(op.results[0]).scalar.bytes();
    const Lane elements = lane(op.operands[1], index);
    const Lane found = read_lane(elements, Reading::kSigned, bits);
    made.value = ttir::advanced(made.value, elements.value, bits, element_bytes);
    made.meant = made.meant + found.meant * element_bytes;
    return made.inherit(found);
  }
  const Symbolic address = by_cases(made.view, made.view.range(), [&](Wide view) {
    const bool exists = view >= 0 && view < std::ssize(world.launch.views);
    return Symbolic(exists ? world.launch.address_of(static_cast<ttir::ViewId>(view)) : 0);
  });
  const Symbolic shift = op.code == Code::kPointerToInteger ? address : address * -1;
  made.value = made.value + shift;
  made.meant = made.meant + shift;
  return made;
}

Lane Scope::cell(ttir::OpId load, ttir::ViewId view, const Symbolic& offset_bytes) {
  const ttir::Op& op = kernel_.ops[load];
  const ttir::Type& type = kernel_.type(op.results[0]);
  const std::string what = "what is loaded at " + short_place(op);
  const ttir::Scalar element = world.launch.views[view].element;
  const bool is_cell = type.is_integer() && element.format == ttir::Format::kInteger &&
                       element.bytes() == type.scalar.bytes() &&
                       (offset_bytes % element.bytes()).is(0);
  if (!is_cell) return unknown(type, what + " as another type");
  Lane at_first = world.cells.read(view, offset_bytes);
  if (!world.stale_loads.contains(load)) return at_first;
  Lane any = unknown(type, what + " from cells that the kernel also writes");
  any.padded = at_first.padded && any.value == at_first.value;
  return any;
}

Lane Scope::load(ttir::OpId id, const Index& index) {
  const ttir::Op& op = kernel_.ops[id];
  const ttir::Type& type = kernel_.type(op.results[0]);
  const std::string place = " at " + short_place(op);
  const auto from_memory = [&] {
    const Lane from = lane(op.operands[0], index);
    std::optional<Lane> chosen;
    for (const ttir::ViewId view : views_of(world.launch, from)) {
      const Lane one = cell(id, view, from.value);
      chosen = chosen ? choose_lane(from.view == view, one, *chosen) : one;
    }
    Lane found = chosen ? *chosen : unknown(type, "what is loaded" + place + " from no tensor");
    found.padded = found.padded || from.padded;
    return found;
  };
  const auto other = [&] {
    if (op.operands.size() > 2) return lane(op.operands[2], index);
    return unknown(type, "a lane that is masked off" + place + ", with no `other`",
                   Role::kUndefined);
  };
  const Truth is_live = op.operands.size() > 1 ? truth(op.operands[1], index) : true;
  if (is_live.atom == nullptr) return is_live.is(true) ? from_memory() : other();
  return choose_lane(is_live, from_memory(), other());
}

}  // namespace kvproof::proofs::triton
