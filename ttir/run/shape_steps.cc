// Operations that make lanes, or move them about, and compute nothing.
#include <absl/strings/numbers.h>

#include <functional>
#include <numeric>

#include "ttir/run/floats.h"
#include "ttir/run/plan.h"

namespace kvproof::ttir::running {
namespace {

using Shape = std::vector<int64_t>;

Shape packed_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies<>());
  return strides;
}

// For each lane of `shape`, the sum of its indices times `strides`.
std::vector<int32_t> strided_lanes(const Shape& shape, const Shape& strides) {
  std::vector<int32_t> lanes = {0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<int32_t> finer;
    finer.reserve(lanes.size() * shape[axis]);
    for (const int32_t lane : lanes) {
      for (int64_t at = 0; at < shape[axis]; ++at) finer.push_back(lane + at * strides[axis]);
    }
    lanes = std::move(finer);
  }
  return lanes;
}

int64_t literal_bits(const Op& op, const std::string& literal, const Type& type) {
  if (!is_float(type) || literal.starts_with("0x")) return integer_of(literal);
  double value = 0;
  if (!absl::SimpleAtod(literal, &value)) Planner::refuse(op, "the constant " + literal);
  return encoded(value, type.scalar.format);
}

Step constant(Planner& planner, const Op& op) {
  const Type& type = planner.type(op.results[0]);
  if (!type.is_integer() && !is_float(type)) Planner::refuse(op, "a constant of an unknown type");
  const RegisterId result = planner[op.results[0]];
  std::vector<int64_t> lanes;
  for (const std::string& text : op.literals()) lanes.push_back(literal_bits(op, text, type));
  if (lanes.size() != 1 && std::ssize(lanes) != type.lanes()) {
    Planner::refuse(op, "a constant with too few or too many lanes");
  }
  return [=](Machine& machine) {
    std::ranges::copy(lanes, machine[result].values.write(std::ssize(lanes)));
  };
}

Step range(Planner& planner, const Op& op) {
  return [start = op.number("start"), slope = planner.type(op.results[0]).lanes() > 1 ? 1 : 0,
          result = planner[op.results[0]]](Machine& machine) {
    *machine[result].values.write(1, slope) = start;
  };
}

// A broadcast or a transposition.
Step rearrangement(Planner& planner, const Op& op) {
  const Shape& from = planner.type(op.operands[0]).shape;
  const Shape packed = packed_strides(from);
  Shape strides;
  if (op.code == Code::kTranspose) {
    for (const int64_t axis : op.numbers("order")) strides.push_back(packed.at(axis));
  } else {
    for (size_t at = 0; at < from.size(); ++at) strides.push_back(from[at] == 1 ? 0 : packed[at]);
  }
  return [in = planner[op.operands[0]], out = planner[op.results[0]],
          sources = strided_lanes(planner.type(op.results[0]).shape, strides)](Machine& machine) {
    machine[out].take(machine[in], std::ssize(sources),
                      [all = sources.data()](int64_t lane) { return all[lane]; });
  };
}

// A join interleaves its operands, and a concatenation puts one after the other.
Step pairing(Planner& planner, const Op& op) {
  const int64_t half = planner.type(op.operands[0]).lanes();
  const int64_t stride = op.code == Code::kJoin ? 2 : 1;
  const int64_t second = op.code == Code::kJoin ? 1 : half;
  return [=, in = planner[op.operands], result = planner[op.results[0]]](Machine& machine) {
    Register& out = machine[result];
    out.take(machine[in[0]], 1, std::identity());
    for (const int side : {0, 1}) {
      out.put(2 * half, machine[in[side]], half,
              [=](int64_t lane) { return side * second + lane * stride; });
    }
  };
}

Step split(Planner& planner, const Op& op) {
  return [half = planner.type(op.results[0]).lanes(), in = planner[op.operands[0]],
          out = planner[op.results]](Machine& machine) {
    for (const int side : {0, 1}) {
      machine[out[side]].take(machine[in], half, [=](int64_t lane) { return 2 * lane + side; });
    }
  };
}

Step gather(Planner& planner, const Op& op) {
  const Shape& from = planner.type(op.operands[0]).shape;
  const int64_t axis = op.number("axis");
  Shape strides = packed_strides(from);
  const int64_t stride = std::exchange(strides.at(axis), 0);
  return [stride, size = static_cast<uint32_t>(from[axis]), in = planner[op.operands],
          out = planner[op.results[0]],
          starts = strided_lanes(planner.type(op.results[0]).shape, strides)](Machine& machine) {
    const Column::Reader indices = machine[in[1]].values.reader();
    // A GPU gives any value for an index that is out of range.
    machine[out].take(machine[in[0]], std::ssize(starts), [&](int64_t lane) {
      return starts[lane] + static_cast<uint32_t>(indices[lane]) % size * stride;
    });
  };
}

void choose_lanes(const Column& condition, const Column& a, const Column& b, Column& result,
                  int64_t lanes) {
  if (condition.is_uniform()) return result.copy((condition[0] & 1) != 0 ? a : b, lanes);
  if (a.is_uniform() && b.is_all(a[0])) return result.set_all(a[0]);
  const int64_t count = std::max({condition.varying(lanes), a.varying(lanes), b.varying(lanes)});
  const Column::Reader holds = condition.reader();
  const Column::Reader if_true = a.reader();
  const Column::Reader if_false = b.reader();
  int64_t* out = result.write(count);
  for (int64_t lane = 0; lane < count; ++lane) {
    const int64_t mask = -(holds[lane] & 1);
    out[lane] = (if_true[lane] & mask) | (if_false[lane] & ~mask);
  }
}

Step selection(Planner& planner, const Op& op) {
  return [lanes = planner.type(op.results[0]).lanes(), in = planner[op.operands],
          out = planner[op.results[0]]](Machine& machine) {
    for (const auto column : {&Register::values, &Register::tags}) {
      choose_lanes(machine[in[0]].values, machine[in[1]].*column, machine[in[2]].*column,
                   machine[out].*column, lanes * machine.width);
    }
  };
}

Step same_lanes(Planner& planner, const Op& op) {
  planner.alias(op.results[0], op.operands[0]);
  return {};
}

// Between a float and an integer, it leaves tags behind.
Step bitcast(Planner& planner, const Op& op) {
  const Type& type = planner.type(op.results[0]);
  if (type.is_integer() == planner.type(op.operands[0]).is_integer())
    return same_lanes(planner, op);
  return [bits = type.scalar.bits, lanes = type.lanes(), from = planner[op.operands[0]],
          result = planner[op.results[0]]](Machine& machine) {
    const Column& in = machine[from].values;
    const int64_t count = count_for(machine, lanes, in);
    int64_t* out = machine[result].values.write(count);
    for (int64_t lane = 0; lane < count; ++lane) {
      out[lane] = static_cast<int64_t>(read_as<Wide>(Reading::kSigned, in[lane], bits));
    }
  };
}

}  // namespace

std::optional<Step> shape_step(Planner& planner, const Op& op) {
  const auto with = [&](size_t operands, size_t results, Step (*make)(Planner&, const Op&)) {
    planner.require_counts(op, operands, results);
    return make(planner, op);
  };
  using enum Code;
  switch (op.code) {
    case kConstant:
      return with(0, 1, constant);
    case kRange:
      return with(0, 1, range);
    case kSplat:
    case kUnsplat:
    case kExpandDims:
    case kReshape:
    case kPointerToInteger:
      return with(1, 1, same_lanes);
    case kBitcast:
      return with(1, 1, bitcast);
    case kBroadcast:
    case kTranspose:
      return with(1, 1, rearrangement);
    case kJoin:
    case kConcatenate:
      return with(2, 1, pairing);
    case kSplit:
      return with(1, 2, split);
    case kGather:
      return with(2, 1, gather);
    case kSelect:
      return with(3, 1, selection);
    default:
      // A register starts as zero.
      return op.name == "ub.poison" ? std::optional(Step()) : std::nullopt;
  }
}

}  // namespace kvproof::ttir::running
