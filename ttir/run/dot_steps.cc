// Products of matrices. Floats are multiplied at full precision, also where a GPU would use TF32.
#include <array>
#include <cmath>

#include "ttir/run/floats.h"
#include "ttir/run/plan.h"

namespace kvproof::ttir::running {
namespace {

struct Sizes {
  int64_t batches;
  int64_t rows;
  int64_t depth;
  int64_t columns;

  int64_t left() const { return batches * rows * depth; }
  int64_t right() const { return batches * depth * columns; }
  int64_t result() const { return batches * rows * columns; }
};

Sizes sizes_of(const Planner& planner, const Op& op, int64_t left_elements) {
  const Type& result = planner.type(op.results[0]);
  if (result.shape.size() < 2) Planner::refuse(op, op.name + " of vectors");
  const int64_t columns = result.shape.back();
  const int64_t rows = result.shape[result.shape.size() - 2];
  const int64_t batches = result.lanes() / (rows * columns);
  return {batches, rows, left_elements / (batches * rows), columns};
}

// Sums of a fixed width stay in the processor's vector registers.
template <int kWidth, class Number>
void add_products(const Sizes& sizes, const Number* left, const Number* right, Number* sums) {
  for (int64_t row = 0; row < sizes.batches * sizes.rows; ++row) {
    const Number* matrix = right + row / sizes.rows * sizes.depth * sizes.columns;
    for (int64_t column = 0; column < sizes.columns; column += kWidth) {
      std::array<Number, kWidth> sum;
      std::copy_n(sums + row * sizes.columns + column, kWidth, sum.begin());
      for (int64_t at = 0; at < sizes.depth; ++at) {
        const Number factor = left[row * sizes.depth + at];
        const Number* others = matrix + at * sizes.columns + column;
#pragma GCC unroll 16
        for (int lane = 0; lane < kWidth; ++lane) sum[lane] += factor * others[lane];
      }
      std::ranges::copy(sum, sums + row * sizes.columns + column);
    }
  }
}

// The functions give an element of each operand, and make a lane of a sum.
template <class Number>
void multiply(const Sizes& sizes, std::vector<Number>& scratch, const auto& left, const auto& right,
              const auto& start, Column& result, const auto& lane_of) {
  scratch.resize(std::max<size_t>(scratch.size(), sizes.left() + sizes.right() + sizes.result()));
  Number* a = scratch.data();
  Number* b = a + sizes.left();
  Number* sums = b + sizes.right();
  for (int64_t at = 0; at < sizes.left(); ++at) a[at] = left(at);
  for (int64_t at = 0; at < sizes.right(); ++at) b[at] = right(at);
  for (int64_t at = 0; at < sizes.result(); ++at) sums[at] = start(at);
  (sizes.columns % 16 == 0 ? add_products<16, Number> : add_products<1, Number>)(sizes, a, b, sums);
  std::transform(sums, sums + sizes.result(), result.write(sizes.result()), lane_of);
}

auto floats_in(const Register& from, Format format) {
  return [lanes = from.values.reader(), format](int64_t at) { return decoded(lanes[at], format); };
}

auto floats_to(Format format) {
  return [format](double sum) { return encoded(sum, format); };
}

Step plain_dot(Planner& planner, const Op& op) {
  const Sizes sizes = sizes_of(planner, op, planner.type(op.operands[0]).lanes());
  std::array<Scalar, 3> types;
  for (size_t at = 0; at < types.size(); ++at) {
    types[at] = planner.type(op.operands[at]).scalar;
    if (types[at].format == Format::kOther) Planner::refuse(op, "a dot of an unknown type");
  }
  return [=, in = planner[op.operands], out = planner[op.results[0]]](Machine& machine) {
    const auto floats = [&](int at) { return floats_in(machine[in[at]], types[at].format); };
    const auto integers = [&](int at) {
      return [lanes = machine[in[at]].values.reader(), bits = types[at].bits](int64_t lane) {
        return static_cast<int64_t>(read_as<Wide>(Reading::kSigned, lanes[lane], bits));
      };
    };
    Column& result = machine[out].values;
    const Format format = types[2].format;
    if (format == Format::kInteger) {
      multiply(sizes, machine.numbers, integers(0), integers(1), integers(2), result,
               [](int64_t sum) { return sum; });
    } else if (format == Format::kFloat64) {
      multiply(sizes, machine.doubles, floats(0), floats(1), floats(2), result, floats_to(format));
    } else {
      multiply(sizes, machine.floats, floats(0), floats(1), floats(2), result, floats_to(format));
    }
  };
}

// An operand of `tt.dot_scaled`. Its scales are [batch, rows or columns, groups along the depth].
struct ScaledMatrix {
  RegisterId values;
  Format format;  // kOther is E2M1, of which a byte holds two.
  bool is_left;
  bool is_packed_in_depth;
  RegisterId scales = kNone;
  Format scale_format = Format::kInteger;  // Which is E8M0.
  int64_t groups = 1;

  double element(const Machine& machine, const Sizes& sizes, int64_t at) const {
    const int64_t width = is_left ? sizes.depth : sizes.columns;
    const int64_t row = at / width;
    const int64_t column = at % width;
    const Column& lanes = machine[values].values;
    double value = 0;
    if (format != Format::kOther) {
      value = decoded(lanes[at], format);
    } else {
      const int64_t code = is_left == is_packed_in_depth
                               ? lanes[at / 2] >> (at % 2 * 4)
                               : lanes[row / 2 * width + column] >> (row % 2 * 4);
      static constexpr double kSizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
      value = (code & 8) != 0 ? -kSizes[code & 7] : kSizes[code & 7];
    }
    if (scales == kNone) return value;
    const int64_t line = is_left ? row : row / sizes.depth * sizes.columns + column;
    const int64_t depth = is_left ? column : row % sizes.depth;
    const int64_t scale = machine[scales].values[line * groups + depth * groups / sizes.depth];
    if (scale_format != Format::kInteger) return value * decoded(scale, scale_format);
    const auto exponent = static_cast<uint8_t>(scale);
    return exponent == UINT8_MAX ? std::nan("") : std::ldexp(value, exponent - 127);
  }
};

ScaledMatrix scaled_matrix(Planner& planner, const Op& op, bool is_left) {
  // In the order of Triton's ScaleDotElemType. The two formats of six bits are not known.
  static constexpr Format kFormats[] = {Format::kE4M3FN,  Format::kE5M2,  Format::kInteger,
                                        Format::kInteger, Format::kOther, Format::kBFloat16,
                                        Format::kFloat16};
  const int64_t code = op.number(is_left ? "a_elem_type" : "b_elem_type");
  if (code < 0 || code >= std::ssize(kFormats) || kFormats[code] == Format::kInteger) {
    Planner::refuse(op, "a scaled dot of an unknown format");
  }
  const char* packing = is_left ? "lhs_k_pack" : "rhs_k_pack";
  ScaledMatrix matrix{planner[op.operands[is_left ? 0 : 1]], kFormats[code], is_left,
                      !op.has(packing) || op.number(packing) != 0};
  const std::vector<int64_t> present = op.numbers("operandSegmentSizes");
  if (present.at(is_left ? 3 : 4) == 0) return matrix;
  const ValueId scales = op.operands.at(is_left ? 3 : 3 + present[3]);
  const Type& type = planner.type(scales);
  if (type.scalar.format == Format::kOther) Planner::refuse(op, "scales of an unknown type");
  matrix.scales = planner[scales];
  matrix.scale_format = type.scalar.format;
  matrix.groups = type.shape.back();
  return matrix;
}

Step scaled_dot(Planner& planner, const Op& op) {
  const ScaledMatrix left = scaled_matrix(planner, op, true);
  const ScaledMatrix right = scaled_matrix(planner, op, false);
  const int64_t per_lane = left.format == Format::kOther ? 2 : 1;
  const Sizes sizes = sizes_of(planner, op, planner.type(op.operands[0]).lanes() * per_lane);
  return [=, format = planner.type(op.results[0]).scalar.format, start = planner[op.operands[2]],
          out = planner[op.results[0]]](Machine& machine) {
    multiply(
        sizes, machine.floats, [&](int64_t at) { return left.element(machine, sizes, at); },
        [&](int64_t at) { return right.element(machine, sizes, at); },
        floats_in(machine[start], format), machine[out].values, floats_to(format));
  };
}

}  // namespace

std::optional<Step> dot_step(Planner& planner, const Op& op) {
  if (op.name != "tt.dot" && op.name != "tt.dot_scaled") return std::nullopt;
  planner.require_counts(op, 3, 1);
  return op.name == "tt.dot" ? plain_dot(planner, op) : scaled_dot(planner, op);
}

}  // namespace kvproof::ttir::running
