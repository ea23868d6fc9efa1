// Integers and pointers, which mean what ttir/integers.h says. A quick loop computes the lanes.
// Only if it meets an overflow, or a tag, does a slow one work out their tags.
#include <ranges>

#include "ttir/run/plan.h"

namespace kvproof::ttir::running {
namespace {

constexpr bool divides(IntegerOp op) { return is_undefined<Wide>(op, 0, 64); }

constexpr bool compares(IntegerOp op) {
  using enum IntegerOp;
  return (op >= kLessSigned && op <= kAtLeastSigned) || op >= kLessUnsigned;
}

// Gives whether any lane needs a tag.
using IntegerLoop = bool (*)(IntegerOp op, int bits, Column::Reader left, Column::Reader right,
                             int64_t* out, int64_t count);

inline bool compute_lanes(IntegerOp op, int bits, Column::Reader left, Column::Reader right,
                          int64_t* out, int64_t count) {
  const Reading reading = reading_of(op);
  bool needs_tags = false;
  for (int64_t lane = 0; lane < count; ++lane) {
    const Wide a = left[lane];
    const Wide b = right[lane];
    const auto result = static_cast<int64_t>(ideal_result(op, a, b, bits));
    out[lane] = result;
    if (divides(op)) needs_tags |= is_undefined(op, b, bits);
    if (compares(op) || bits == 64) continue;
    needs_tags |= reading == Reading::kLowBits ? wraps<Wide>(Reading::kSigned, result, bits)
                                               : wraps(reading, a, bits) || wraps(reading, b, bits);
  }
  return needs_tags;
}

template <IntegerOp kOp, int kBits>
[[gnu::flatten]] bool compute_quickly(IntegerOp /*op*/, int /*bits*/, Column::Reader left,
                                      Column::Reader right, int64_t* out, int64_t count) {
  return compute_lanes(kOp, kBits, left, right, out, count);
}

template <int kBits, IntegerOp... kOps>
IntegerLoop loop_among(IntegerOp op) {
  IntegerLoop loop = compute_lanes;
  ((loop = op == kOps ? compute_quickly<kOps, kBits> : loop), ...);
  return loop;
}

template <int kBits>
IntegerLoop loop_for_indices(IntegerOp op) {
  using enum IntegerOp;
  return loop_among<kBits, kAdd, kSubtract, kMultiply, kShiftLeft, kAnd, kOr, kXor, kDivideSigned,
                    kRemainderSigned, kShiftRightSigned, kShiftRightUnsigned, kMinSigned,
                    kMaxSigned, kLessSigned, kAtMostSigned, kGreaterSigned, kAtLeastSigned, kEqual,
                    kNotEqual>(op);
}

// The common ones have loops of their own.
IntegerLoop loop_for(IntegerOp op, int bits) {
  using enum IntegerOp;
  if (bits == 1) return loop_among<1, kAnd, kOr, kXor, kExtendUnsigned>(op);
  if (bits == 64) return loop_for_indices<64>(op);
  if (bits != 32) return compute_lanes;
  const IntegerLoop loop = loop_among<32, kTruncate, kExtendSigned, kExtendUnsigned>(op);
  return loop == compute_lanes ? loop_for_indices<32>(op) : loop;
}

// Whether the lanes from `first` to `last`, which lie on a line, are read as they are.
bool is_read_plainly(const Column& column, Reading reading, int bits, int64_t first, int64_t last) {
  const Wide start = column[first];
  const Wide end = start + Wide{column.slope()} * (last - first);
  return read_as(reading, start, bits) == start && read_as(reading, end, bits) == end &&
         end == column[last];
}

struct Arithmetic {
  OpId id;
  IntegerOp op;
  int bits;
  int64_t lanes;
  RegisterId left;
  RegisterId right;
  RegisterId result;
  IntegerLoop loop;

  void operator()(Machine& machine) const {
    const Register& a = machine[left];
    const Register& b = machine[right];
    Register& out = machine[result];
    const bool has_tags = !a.tags.is_all(0) || !b.tags.is_all(0);
    if ((a.values.slope() | b.values.slope()) != 0 && !has_tags &&
        follows_line(a.values, b.values, out.values, lanes * machine.width - 1)) {
      return out.tags.set_all(0);
    }
    const int64_t count = count_for(machine, lanes, a.values, b.values);
    const bool needs_tags =
        loop(op, bits, a.values.reader(), b.values.reader(), out.values.write(count), count);
    if (compares(op)) return;
    if (!needs_tags && !has_tags) return out.tags.set_all(0);

    const int64_t tagged = std::max(count, count_for(machine, lanes, a.tags, b.tags));
    int64_t* tags = out.tags.write(tagged);
    for (int64_t lane = 0; lane < tagged; ++lane) {
      const Overflow numbers{id, a.values[lane], b.values[lane], out.values[lane], bits};
      tags[lane] = tag_of(machine, numbers, Tag::of(a.tags[lane]), Tag::of(b.tags[lane])).bits();
    }
    if (std::count(tags, tags + tagged, tags[0]) == tagged) out.tags.set_all(tags[0]);
  }

  // Computes only the lanes that are kept, if the rest lie on a line and none overflows.
  bool follows_line(const Column& a, const Column& b, Column& out, int64_t last) const {
    using enum IntegerOp;
    const bool is_linear = op == kAdd || op == kSubtract || op == kTruncate ||
                           op == kExtendSigned ||
                           (op == kMultiply && (a.slope() == 0 || b.slope() == 0));
    const bool is_ordering = op >= kLessSigned && op <= kAtLeastSigned;
    int64_t first = std::max(a.kept(), b.kept()) - 1;
    if (!(is_linear || is_ordering) || first >= last) return false;
    const auto result_at = [&](int64_t lane) {
      const int64_t operands[] = {a[lane], b[lane]};
      int64_t result_there = 0;
      loop(op, bits, {&operands[0], 0, 0}, {&operands[1], 0, 0}, &result_there, 1);
      return result_there;
    };
    if (op != kTruncate && !(is_read_plainly(a, Reading::kSigned, bits, first, last) &&
                             is_read_plainly(b, Reading::kSigned, bits, first, last))) {
      return false;
    }
    if (is_ordering) {
      // Two lines cross once at most, so the truth is the same from there on.
      const int64_t in_the_end = result_at(last);
      first = *std::ranges::partition_point(std::views::iota(first, last + 1), [&](int64_t lane) {
        return result_at(lane) != in_the_end;
      });
    }
    const uint64_t slope = is_ordering ? 0 : uint64_t{0} + result_at(first + 1) - result_at(first);
    return !loop(op, bits, a.reader(), b.reader(), out.write(first + 1, slope), first + 1) &&
           is_read_plainly(out, Reading::kSigned, is_ordering || op == kExtendSigned ? 64 : bits,
                           first, last);
  }

  Tag tag_of(Machine& machine, const Overflow& numbers, Tag a, Tag b) const {
    a = machine.after_reading(id, reading_of(op), numbers.left, bits, a);
    b = machine.after_reading(id, reading_of(op), numbers.right, bits, b);
    const bool is_cleared =
        (op == IntegerOp::kAnd || op == IntegerOp::kMultiply) &&
        ((numbers.left == 0 && !a.is_wrap) || (numbers.right == 0 && !b.is_wrap));
    if (is_cleared) return {};

    Tag tag;
    if (a.is_wrap || b.is_wrap) {
      tag = a.is_wrap ? a : b;
    } else if (divides(op) && is_undefined<Wide>(op, numbers.right, bits)) {
      tag = machine.record(numbers);
      tag.is_wrap = 1;
    } else if (reading_of(op) == Reading::kLowBits &&
               wraps<Wide>(Reading::kSigned, numbers.result, bits)) {
      tag = a.overflow != 0 ? a : b.overflow != 0 ? b : machine.record(numbers);
    }
    // An address plus or minus a distance is of the same tensor.
    const bool is_moved = op == IntegerOp::kAdd || op == IntegerOp::kSubtract;
    tag.origin = is_moved && b.origin == 0                ? a.origin
                 : op == IntegerOp::kAdd && a.origin == 0 ? b.origin
                                                          : 0;
    return tag;
  }
};

template <int kBits>
[[gnu::flatten]] bool advance_lanes(int given_bits, int64_t element_bytes, Column::Reader pointers,
                                    Column::Reader elements, int64_t* out, int64_t count) {
  const int bits = kBits == 0 ? given_bits : kBits;
  bool any_wraps = false;
  for (int64_t lane = 0; lane < count; ++lane) {
    const Wide step = elements[lane];
    out[lane] = static_cast<int64_t>(advanced<Wide>(pointers[lane], step, bits, element_bytes));
    any_wraps |= wraps(Reading::kSigned, step, bits);
  }
  return any_wraps;
}

Step pointer_advance(Planner& planner, const Op& op) {
  const int bits = planner.type(op.operands[1]).scalar.bits;
  const Type& type = planner.type(op.results[0]);
  const auto loop = bits == 32   ? advance_lanes<32>
                    : bits == 64 ? advance_lanes<64>
                                 : advance_lanes<0>;
  return [=, id = planner.id(op), lanes = type.lanes(), element_bytes = type.scalar.bytes(),
          in = planner[op.operands], result = planner[op.results[0]]](Machine& machine) {
    const Register& pointers = machine[in[0]];
    const Register& elements = machine[in[1]];
    Register& out = machine[result];
    const int64_t all = lanes * machine.width;
    const int64_t kept = std::min(std::max(pointers.values.kept(), elements.values.kept()), all);
    const bool is_line =
        kept < all && is_read_plainly(elements.values, Reading::kSigned, bits, kept - 1, all - 1);
    const int64_t count =
        is_line ? kept : count_for(machine, lanes, pointers.values, elements.values);
    const auto slope =
        static_cast<uint64_t>(is_line ? advanced<Wide>(pointers.values.slope(),
                                                       elements.values.slope(), 64, element_bytes)
                                      : 0);
    const bool any_wraps = loop(bits, element_bytes, pointers.values.reader(),
                                elements.values.reader(), out.values.write(count, slope), count);
    if (!any_wraps && elements.tags.is_all(0)) {
      return out.tags.copy(pointers.tags, lanes * machine.width);
    }
    const int64_t tagged = count_for(machine, lanes, elements.values, elements.tags, pointers.tags);
    int64_t* tags = out.tags.write(tagged);
    for (int64_t lane = 0; lane < tagged; ++lane) {
      const Tag base = Tag::of(pointers.tags[lane]);
      const Tag step = machine.after_reading(id, Reading::kSigned, elements.values[lane], bits,
                                             Tag::of(elements.tags[lane]));
      Tag tag = base.is_wrap || !step.is_wrap ? base : step;
      // A null pointer plus an address is that address.
      tag.origin = base.origin != 0 ? base.origin : step.origin;
      tags[lane] = tag.bits();
    }
  };
}

Step integer_to_pointer(Planner& planner, const Op& op) {
  return [lanes = planner.type(op.results[0]).lanes(), from = planner[op.operands[0]],
          result = planner[op.results[0]]](Machine& machine) {
    const Register& in = machine[from];
    machine[result].values.copy(in.values, lanes * machine.width);
    const int64_t count = count_for(machine, lanes, in.values, in.tags);
    int64_t* tags = machine[result].tags.write(count);
    for (int64_t lane = 0; lane < count; ++lane) {
      Tag tag = Tag::of(in.tags[lane]);
      if (tag.origin == 0) tag.origin = machine.memory.origin_at(in.values[lane]);
      tags[lane] = tag.bits();
    }
    if (std::count(tags, tags + count, tags[0]) == count) machine[result].tags.set_all(tags[0]);
  };
}

Step arithmetic(Planner& planner, const Op& op) {
  const Type& result = planner.type(op.results[0]);
  const Type& operand = planner.type(op.operands[0]);
  if (!operand.is_integer()) Planner::refuse(op, op.name + " of an unknown type");
  // What must fit after a truncation is its result.
  const int bits = (op.integer_op == IntegerOp::kTruncate ? result : operand).scalar.bits;
  return Arithmetic{planner.id(op),
                    op.integer_op,
                    bits,
                    result.lanes(),
                    planner[op.operands.front()],
                    planner[op.operands.back()],
                    planner[op.results[0]],
                    loop_for(op.integer_op, bits)};
}

}  // namespace

Tag Machine::record(const Overflow& overflow) {
  // A long loop of hashes would fill memory. Past this, an earlier trip's numbers stand in.
  constexpr size_t kMostOverflows = 1U << 20U;
  if (overflows.size() >= kMostOverflows) {
    const auto same = std::find_if(overflows.rbegin(), overflows.rbegin() + kMostOverflows / 1024,
                                   [&](const Overflow& known) { return known.op == overflow.op; });
    if (same->op == overflow.op)
      return {.overflow = static_cast<uint32_t>(overflows.rend() - same)};
  }
  overflows.push_back(overflow);
  return {.overflow = static_cast<uint32_t>(overflows.size())};
}

Tag Machine::after_reading(OpId op, Reading reading, int64_t ideal, int bits, Tag tag) {
  if (tag.is_wrap || !wraps<Wide>(reading, ideal, bits)) return tag;
  // With no operation to blame, it is an unsigned number that is read as a signed one.
  if (tag.overflow == 0) tag = record({op, ideal, ideal, ideal, bits});
  tag.is_wrap = 1;
  return tag;
}

std::optional<Step> integer_step(Planner& planner, const Op& op) {
  switch (op.code) {
    case Code::kInteger:
      planner.require_counts(op, 1, 1);
      return arithmetic(planner, op);
    case Code::kAddPointer:
      planner.require_counts(op, 2, 1);
      return pointer_advance(planner, op);
    case Code::kIntegerToPointer:
      planner.require_counts(op, 1, 1);
      return integer_to_pointer(planner, op);
    case Code::kProgramId:
    case Code::kProgramCount: {
      planner.require_counts(op, 0, 1);
      const int64_t axis = op.number("axis");
      if (axis < 0 || axis > 2) Planner::refuse(op, "a grid of more than three axes");
      return [axis, is_id = op.code == Code::kProgramId,
              result = planner[op.results[0]]](Machine& machine) {
        machine[result].values.set_all((is_id ? machine.program : machine.launch.grid)[axis]);
      };
    }
    default:
      return std::nullopt;
  }
}

}  // namespace kvproof::ttir::running
