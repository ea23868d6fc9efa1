// Mathematical functions, by the name of their operation or of their symbol in CUDA's libdevice.
// Each is computed in a double and rounded once, so it is at least as exact as a GPU's.
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "ttir/run/floats.h"
#include "ttir/run/plan.h"

namespace kvproof::ttir::running {
namespace {

using Reals = std::array<double, 4>;
using Words = std::array<uint64_t, 4>;

template <class Function>
struct Named {
  std::string_view name;
  Function* function;
};

template <double (*kFunction)(double)>
double of_one(const Reals& x) {
  return kFunction(x[0]);
}
template <double (*kFunction)(double, double)>
double of_two(const Reals& x) {
  return kFunction(x[0], x[1]);
}

double same_real(const Reals& x) { return x[0]; }
double clamped(const Reals& x) { return std::fmin(std::fmax(x[0], x[1]), x[2]); }
double scaled(const Reals& x) { return std::ldexp(x[0], static_cast<int>(x[1])); }
double inverse_root(const Reals& x) { return 1 / std::sqrt(x[0]); }
double ratio(const Reals& x) { return x[0] / x[1]; }
double truth(bool holds) { return holds ? 1 : 0; }
bool has_nan(const Reals& x) { return std::isunordered(x[0], x[1]); }

constexpr Named<double(const Reals&)> kOfReals[] = {
    {"abs", of_one<std::fabs>},
    {"acos", of_one<std::acos>},
    {"acosh", of_one<std::acosh>},
    {"add", [](const Reals& x) { return x[0] + x[1]; }},
    {"asin", of_one<std::asin>},
    {"asinh", of_one<std::asinh>},
    {"atan", of_one<std::atan>},
    {"atan2", of_two<std::atan2>},
    {"atanh", of_one<std::atanh>},
    {"cbrt", of_one<std::cbrt>},
    {"ceil", of_one<std::ceil>},
    {"clamp", clamped},
    {"clamp_or_nan", [](const Reals& x) { return std::isnan(x[0]) ? x[0] : clamped(x); }},
    {"copysign", of_two<std::copysign>},
    {"cos", of_one<std::cos>},
    {"cosh", of_one<std::cosh>},
    {"cospi", [](const Reals& x) { return std::cos(std::numbers::pi * std::remainder(x[0], 2)); }},
    {"div", ratio},
    {"double2float", same_real},
    {"erf", of_one<std::erf>},
    {"erfc", of_one<std::erfc>},
    {"exp", of_one<std::exp>},
    {"exp10", [](const Reals& x) { return std::pow(10, x[0]); }},
    {"exp2", of_one<std::exp2>},
    {"expm1", of_one<std::expm1>},
    {"fdim", of_two<std::fdim>},
    {"fdivide", ratio},
    {"finite", [](const Reals& x) { return truth(std::isfinite(x[0])); }},
    {"floor", of_one<std::floor>},
    {"fma", [](const Reals& x) { return std::fma(x[0], x[1], x[2]); }},
    {"fmod", of_two<std::fmod>},
    {"hypot", of_two<std::hypot>},
    {"ilogb", of_one<std::logb>},
    {"int2double", same_real},
    {"int2float", same_real},
    {"isfinite", [](const Reals& x) { return truth(std::isfinite(x[0])); }},
    {"isinf", [](const Reals& x) { return truth(std::isinf(x[0])); }},
    {"isnan", [](const Reals& x) { return truth(std::isnan(x[0])); }},
    {"ldexp", scaled},
    {"lgamma", [](const Reals& x) { return std::log(std::fabs(std::tgamma(x[0]))); }},
    {"llrint", of_one<std::nearbyint>},
    {"llround", of_one<std::round>},
    {"log", of_one<std::log>},
    {"log10", of_one<std::log10>},
    {"log1p", of_one<std::log1p>},
    {"log2", of_one<std::log2>},
    {"logb", of_one<std::logb>},
    {"maximum", [](const Reals& x) { return has_nan(x) ? x[0] + x[1] : std::fmax(x[0], x[1]); }},
    {"minimum", [](const Reals& x) { return has_nan(x) ? x[0] + x[1] : std::fmin(x[0], x[1]); }},
    {"mul", [](const Reals& x) { return x[0] * x[1]; }},
    {"nearbyint", of_one<std::nearbyint>},
    {"neg", [](const Reals& x) { return -x[0]; }},
    {"normcdf", [](const Reals& x) { return std::erfc(-x[0] / std::numbers::sqrt2) / 2; }},
    {"pow", of_two<std::pow>},
    {"powi", of_two<std::pow>},
    {"rcbrt", [](const Reals& x) { return 1 / std::cbrt(x[0]); }},
    {"rcp", [](const Reals& x) { return 1 / x[0]; }},
    {"rem", of_two<std::fmod>},
    {"remainder", of_two<std::remainder>},
    {"rhypot", [](const Reals& x) { return 1 / std::hypot(x[0], x[1]); }},
    {"rint", of_one<std::nearbyint>},
    {"round", of_one<std::round>},
    {"rsqrt", inverse_root},
    {"saturate", [](const Reals& x) { return clamped({x[0], 0, 1}); }},
    {"scalbn", scaled},
    {"signbit", [](const Reals& x) { return truth(std::signbit(x[0])); }},
    {"sin", of_one<std::sin>},
    {"sinh", of_one<std::sinh>},
    {"sinpi", [](const Reals& x) { return std::sin(std::numbers::pi * std::remainder(x[0], 2)); }},
    {"sqrt", of_one<std::sqrt>},
    {"sub", [](const Reals& x) { return x[0] - x[1]; }},
    {"tan", of_one<std::tan>},
    {"tanh", of_one<std::tanh>},
    {"tgamma", of_one<std::tgamma>},
    {"trunc", of_one<std::trunc>}};

uint64_t same_word(const Words& x) { return x[0]; }
uint64_t ones(const Words& x) { return std::popcount(x[0]); }
uint64_t first_set(const Words& x) { return x[0] == 0 ? 0 : std::countr_zero(x[0]) + 1; }
uint64_t reversed(const Words& x) {
  uint64_t result = 0;
  for (unsigned bit = 0; bit < 64; ++bit) result |= (x[0] >> bit & 1U) << (63 - bit);
  return result;
}
template <IntegerOp kOp, int kBits>
uint64_t integer_function(const Words& x) {
  return static_cast<uint64_t>(ideal_result<Wide>(kOp, x[0], x[1], kBits));
}

// Each operand has only its register's bits.
constexpr Named<uint64_t(const Words&)> kOfWords[] = {
    {"abs", integer_function<IntegerOp::kAbsolute, 32>},
    {"brev", [](const Words& x) { return reversed(x) >> 32U; }},
    {"brevll", reversed},
    {"clz", [](const Words& x) -> uint64_t { return std::countl_zero<uint32_t>(x[0]); }},
    {"clzll", [](const Words& x) -> uint64_t { return std::countl_zero(x[0]); }},
    {"double_as_longlong", same_word},
    {"ffs", first_set},
    {"ffsll", first_set},
    {"float_as_int", same_word},
    {"float_as_uint", same_word},
    {"int_as_float", same_word},
    {"llabs", integer_function<IntegerOp::kAbsolute, 64>},
    {"longlong_as_double", same_word},
    {"popc", ones},
    {"popcll", ones},
    {"uint_as_float", same_word},
    {"umul64hi", integer_function<IntegerOp::kMultiplyHigh, 64>},
    {"umulhi", integer_function<IntegerOp::kMultiplyHigh, 32>}};

template <class Function, size_t kCount>
Function* function_named(const Named<Function> (&all)[kCount], std::string_view name) {
  const auto* found = std::ranges::find(all, name, &Named<Function>::name);
  return found == std::end(all) ? nullptr : found->function;
}

// `function` makes a lane of the result from those of up to four operands.
Step call(Planner& planner, const Op& op, const auto& function) {
  return [function, lanes = planner.type(op.results[0]).lanes(), in = planner[op.operands],
          result = planner[op.results[0]]](Machine& machine) {
    int64_t count = 1;
    for (const RegisterId id : in)
      count = std::max(count, count_for(machine, lanes, machine[id].values));
    int64_t* out = machine[result].values.write(count);
    std::array<int64_t, 4> operands = {};
    for (int64_t lane = 0; lane < count; ++lane) {
      for (size_t at = 0; at < in.size(); ++at) operands[at] = machine[in[at]].values[lane];
      out[lane] = function(operands);
    }
  };
}

std::vector<Scalar> operand_scalars(const Planner& planner, const Op& op) {
  std::vector<Scalar> all;
  for (const ValueId value : op.operands) {
    all.push_back(planner.type(value).scalar);
    if (all.back().format == Format::kOther) Planner::refuse(op, op.name + " of an unknown type");
  }
  return all;
}

Step call_on_words(Planner& planner, const Op& op, uint64_t (*function)(const Words&)) {
  const int bits = planner.type(op.results[0]).scalar.bits;
  return call(planner, op, [=, in = operand_scalars(planner, op)](const auto& operands) {
    Words words = {};
    for (size_t at = 0; at < in.size(); ++at) words[at] = low_bits(operands[at], in[at].bits);
    return static_cast<int64_t>(read_as<Wide>(Reading::kSigned, function(words), bits));
  });
}

Step call_on_reals(Planner& planner, const Op& op, double (*function)(const Reals&),
                   Rounding rounding, bool is_signed = true) {
  const Scalar out = planner.type(op.results[0]).scalar;
  if (out.format == Format::kOther) Planner::refuse(op, op.name + " of an unknown type");
  return call(planner, op, [=, in = operand_scalars(planner, op)](const auto& operands) {
    Reals reals = {};
    for (size_t at = 0; at < in.size(); ++at) {
      reals[at] = in[at].format == Format::kInteger
                      ? sticky_double_of(read_as<Wide>(Reading::kSigned, operands[at], in[at].bits))
                      : decoded(operands[at], in[at].format);
    }
    const double result = function(reals);
    return out.format == Format::kInteger ? whole_number_of(result, out.bits, is_signed)
                                          : encoded(result, out.format, rounding);
  });
}

// A name may have a letter for its type before or after it, as in "fadd", "expf" and "isnand".
auto* real_function(std::string_view name) {
  for (const size_t before : {0, 1}) {
    for (const size_t after : {0, 1}) {
      if (name.size() <= before + after) continue;
      const auto is_letter = [](char letter) { return letter == 'f' || letter == 'd'; };
      if ((before == 1 && !is_letter(name.front())) || (after == 1 && !is_letter(name.back()))) {
        continue;
      }
      auto* function = function_named(kOfReals, name.substr(before, name.size() - before - after));
      if (function != nullptr) return function;
    }
  }
  return static_cast<double (*)(const Reals&)>(nullptr);
}

Step libdevice_call(Planner& planner, const Op& op) {
  const std::string& symbol = op.text("symbol");
  std::string_view name = symbol;
  for (const std::string_view prefix : {"__nv_", "fast_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  if (auto* function = function_named(kOfWords, name)) return call_on_words(planner, op, function);

  // In the order of Rounding.
  static constexpr Named<double(const Reals&)> kRoundings[] = {{"_rn", of_one<std::nearbyint>},
                                                               {"_rz", of_one<std::trunc>},
                                                               {"_rd", of_one<std::floor>},
                                                               {"_ru", of_one<std::ceil>}};
  Rounding rounding = Rounding::kNearestEven;
  for (const auto& one : kRoundings) {
    if (!name.ends_with(one.name)) continue;
    name.remove_suffix(one.name.size());
    rounding = static_cast<Rounding>(&one - kRoundings);
    if (planner.type(op.results[0]).is_integer()) {  // As in "float2uint_rd".
      return call_on_reals(planner, op, one.function, rounding, name.find("2u") == name.npos);
    }
  }
  auto* function = real_function(name);
  const bool needs_wider = rounding != Rounding::kNearestEven &&
                           planner.type(op.results[0]).scalar.format == Format::kFloat64;
  if (function == nullptr || needs_wider) Planner::refuse(op, "the library function " + symbol);
  return call_on_reals(planner, op, function, rounding);
}

}  // namespace

std::optional<Step> library_step(Planner& planner, const Op& op) {
  if (op.operands.empty() || op.operands.size() > Reals().size() || op.results.size() != 1) {
    return std::nullopt;
  }
  if (op.name == "tt.extern_elementwise") return libdevice_call(planner, op);
  std::string_view name = op.name;
  if (name == "tt.clampf") {
    name = op.number("propagateNan") == 0 ? "clamp" : "clamp_or_nan";
  } else if (name == "tt.precise_sqrt") {
    name = "sqrt";
  } else if (name.starts_with("math.") || name.starts_with("arith.")) {
    name.remove_prefix(name.find('.') + 1);
  } else {
    return std::nullopt;
  }
  auto* function = real_function(name);
  if (function == nullptr || !is_float(planner.type(op.results[0]))) return std::nullopt;
  return call_on_reals(planner, op, function, Rounding::kNearestEven);
}

}  // namespace kvproof::ttir::running
