// The arithmetic, comparisons and conversions of floats. The rest is in library.cc.
#include <cmath>
#include <functional>

#include "ttir/run/floats.h"
#include "ttir/run/plan.h"

namespace kvproof::ttir::running {
namespace {

// `function` makes a lane of the result from those of the first and last operands.
Step elementwise(Planner& planner, const Op& op, const auto& function) {
  return [function, lanes = planner.type(op.results[0]).lanes(),
          left = planner[op.operands.front()], right = planner[op.operands.back()],
          result = planner[op.results[0]]](Machine& machine) {
    const int64_t count = count_for(machine, lanes, machine[left].values, machine[right].values);
    const Column::Reader a = machine[left].values.reader();
    const Column::Reader b = machine[right].values.reader();
    int64_t* out = machine[result].values.write(count);
    const auto nearby = function;
    for (int64_t lane = 0; lane < count; ++lane) out[lane] = nearby(a[lane], b[lane]);
  };
}

Format float_format(const Planner& planner, const Op& op, ValueId value) {
  if (!is_float(planner.type(value))) Planner::refuse(op, op.name + " of an unknown type");
  return planner.type(value).scalar.format;
}

// A double is so much wider than the narrow formats that rounding twice does no harm.
template <class Function>
Step binary(Planner& planner, const Op& op) {
  const Format format = float_format(planner, op, op.results[0]);
  if (format == Format::kFloat32) {
    return elementwise(planner, op, [](int64_t a, int64_t b) {
      return bits_of(Function()(float32_of(a), float32_of(b)));
    });
  }
  return elementwise(planner, op, [format](int64_t a, int64_t b) {
    return encoded(Function()(decoded(a, format), decoded(b, format)), format);
  });
}

// It ignores a NaN, and puts -0 below +0.
template <bool kIsMax>
struct Extreme {
  auto operator()(auto a, auto b) const {
    if (a == b) return std::signbit(a) == kIsMax ? b : a;
    return (kIsMax ? a > b : a < b) || std::isnan(b) ? a : b;
  }
};

Step comparison(Planner& planner, const Op& op) {
  enum Outcome : uint8_t { kEqual = 1, kGreater = 2, kLess = 4, kUnordered = 8 };
  // The outcomes for which each of MLIR's CmpFPredicate holds.
  static constexpr int kHolds[] = {0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 8, 15};
  const int64_t predicate = op.number("predicate");
  if (predicate < 0 || predicate >= std::ssize(kHolds))
    Planner::refuse(op, "an unknown comparison");
  const Format format = float_format(planner, op, op.operands[0]);
  return elementwise(planner, op, [format, holds = kHolds[predicate]](int64_t left, int64_t right) {
    const double a = decoded(left, format);
    const double b = decoded(right, format);
    const int outcome = a < b ? kLess : a > b ? kGreater : a == b ? kEqual : kUnordered;
    return int64_t{(outcome & holds) != 0};
  });
}

Step float_to_float(Planner& planner, const Op& op) {
  const Format from = float_format(planner, op, op.operands[0]);
  const Format to = float_format(planner, op, op.results[0]);
  const bool truncates = op.has("rounding") && op.number("rounding") == 0;
  const Rounding rounding = truncates ? Rounding::kTowardsZero : Rounding::kNearestEven;
  return elementwise(planner, op, [=](int64_t a, int64_t /*same*/) {
    return encoded(decoded(a, from), to, rounding);
  });
}

Step integer_to_float(Planner& planner, const Op& op) {
  const Reading reading = op.name == "arith.sitofp" ? Reading::kSigned : Reading::kUnsigned;
  const int bits = planner.type(op.operands[0]).scalar.bits;
  const Format to = float_format(planner, op, op.results[0]);
  return elementwise(planner, op, [=](int64_t a, int64_t /*same*/) {
    const Wide number = read_as<Wide>(reading, a, bits);
    return encoded(to == Format::kFloat64 ? static_cast<double>(number) : sticky_double_of(number),
                   to);
  });
}

Step float_to_integer(Planner& planner, const Op& op) {
  const Format from = float_format(planner, op, op.operands[0]);
  const int bits = planner.type(op.results[0]).scalar.bits;
  const bool is_signed = op.name == "arith.fptosi";
  return elementwise(planner, op, [=](int64_t a, int64_t /*same*/) {
    // A GPU has no narrower conversion than to 16 bits.
    const int64_t number = whole_number_of(decoded(a, from), std::max(bits, 16), is_signed);
    if (bits >= 16) return number;
    return static_cast<int64_t>(
        read_as<Wide>(is_signed ? Reading::kSigned : Reading::kUnsigned, number, bits));
  });
}

}  // namespace

std::optional<Step> float_step(Planner& planner, const Op& op) {
  static constexpr std::pair<std::string_view, Step (*)(Planner&, const Op&)> kAll[] = {
      {"arith.addf", binary<std::plus<>>},
      {"arith.subf", binary<std::minus<>>},
      {"arith.mulf", binary<std::multiplies<>>},
      {"arith.divf", binary<std::divides<>>},
      {"tt.approx_divf", binary<std::divides<>>},
      {"tt.precise_divf", binary<std::divides<>>},
      {"arith.maxnumf", binary<Extreme<true>>},
      {"arith.minnumf", binary<Extreme<false>>},
      {"arith.cmpf", comparison},
      {"arith.extf", float_to_float},
      {"arith.truncf", float_to_float},
      {"tt.fp_to_fp", float_to_float},
      {"arith.sitofp", integer_to_float},
      {"arith.uitofp", integer_to_float},
      {"arith.fptosi", float_to_integer},
      {"arith.fptoui", float_to_integer}};
  for (const auto& [name, make] : kAll) {
    if (name != op.name) continue;
    planner.require_counts(op, 1, 1);
    return make(planner, op);
  }
  return std::nullopt;
}

}  // namespace kvproof::ttir::running
