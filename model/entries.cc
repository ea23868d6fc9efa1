#include "model/entries.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace kvproof::model {
namespace {

// Sylvester's construction: H(a, b) = (H(a) + H(b), H(a) - H(b)).
void transform(std::span<double> values) {
  const size_t half = values.size() / 2;
  if (half == 0) return;
  transform(values.first(half));
  transform(values.last(half));
  for (size_t i = 0; i < half; ++i) {
    const double a = values[i];
    const double b = values[half + i];
    values[i] = a + b;
    values[half + i] = a - b;
  }
}

Channels rounded(Channels values) {
  for (double& value : values) value = round_to_bf16(value);
  return values;
}

}  // namespace

double round_to_bf16(double value) {
  // A bfloat16 has 8 significant bits and a double 53, so adding a number 45 binades larger rounds
  // the rest away, ties to even.
  if (value == 0) return value;
  constexpr uint64_t kExponentBits = uint64_t{0x7FF} << 52U;
  const double binade = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & kExponentBits);
  const double shifter = binade * 0x1.8p45;
  return (value + shifter) - shifter;
}

Channels hadamard(const Channels& values) {
  Channels result = values;
  transform(result);
  for (double& value : result) value /= std::sqrt(double{kEntryChannels});
  return result;
}

Channels pooled_entry(std::span<const EntryToken> tokens) {
  if (tokens.size() == 1) return tokens[0].key;
  Channels mean{};
  for (size_t channel = 0; channel < mean.size(); ++channel) {
    double sum = 0;
    double weights = 0;
    for (const EntryToken& token : tokens) {
      const double weight = std::exp(token.gate[channel]);
      sum += weight * token.key[channel];
      weights += weight;
    }
    mean[channel] = sum / weights;
  }
  return rounded(hadamard(rounded(mean)));
}

double entry_scale(const Channels& entry, double limit) {
  double largest = 1e-4;  // Keeps the scale of an all-zero entry positive.
  for (const double value : entry) largest = std::max(largest, std::abs(value));
  return std::exp2(std::ceil(std::log2(largest / limit)));
}

double fp8_value(Fp8Format format, uint8_t code) {
  const bool is_fn = format == Fp8Format::kE4m3fn;
  if (is_fn ? code % 128 == 127 : code == 128) return std::numeric_limits<double>::quiet_NaN();
  const int bias = is_fn ? 7 : 8;
  const int exponent = code / 8 % 16;
  const double fraction = code % 8 / 8.0;
  const double size =
      exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  return code >= 128 ? -size : size;
}

uint8_t nearest_fp8(Fp8Format format, double value) {
  if (std::isnan(value)) return format == Fp8Format::kE4m3fn ? 127 : 128;
  const auto error = [&](int code) { return std::abs(fp8_value(format, code) - std::abs(value)); };
  int best = 0;
  for (int code = 1; code < 128; ++code) {
    if (error(code) < error(best) || (error(code) == error(best) && code % 2 == 0)) best = code;
  }
  const bool can_be_negative = best != 0 || format == Fp8Format::kE4m3fn;
  return std::signbit(value) && can_be_negative ? best + 128 : best;
}

}  // namespace kvproof::model
