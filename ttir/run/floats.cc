#include "ttir/run/floats.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kvproof::ttir::running {
namespace {

constexpr int kDoubleFraction = 52;
constexpr int kDoubleBias = 1023;

struct FloatLayout {
  int bits;
  int fraction_bits;
  int bias;
  uint64_t largest;  // The code of the largest finite number.
  uint64_t nan;
  bool has_infinity;  // Its code follows the largest.

  uint64_t sign() const { return uint64_t{1} << (bits - 1); }
  bool has_negative_zero() const { return nan != sign(); }
};

const FloatLayout& layout_of(Format format) {
  // In the order of Format, from kFloat32.
  static constexpr FloatLayout kAll[] = {{32, 23, 127, 0x7F7FFFFF, 0x7FFFFFFF, true},
                                         {16, 10, 15, 0x7BFF, 0x7FFF, true},
                                         {16, 7, 127, 0x7F7F, 0x7FFF, true},
                                         {8, 3, 7, 0x7E, 0x7F, false},
                                         {8, 3, 8, 0x7F, 0x80, false},
                                         {8, 2, 15, 0x7B, 0x7F, true},
                                         {8, 2, 16, 0x7F, 0x80, false}};
  return kAll[static_cast<int>(format) - static_cast<int>(Format::kFloat32)];
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleFraction);
}

}  // namespace

double decoded_slowly(int64_t bits, Format format) {
  if (format == Format::kFloat64) return std::bit_cast<double>(bits);
  const FloatLayout& layout = layout_of(format);
  const uint64_t code = bits & (layout.sign() - 1);
  const bool is_negative = (bits & layout.sign()) != 0;
  double size = std::numeric_limits<double>::quiet_NaN();
  if (code >> layout.fraction_bits == 0) {
    if (code == 0 && is_negative && !layout.has_negative_zero()) return size;
    size = static_cast<double>(code) * power_of_two(1 - layout.bias - layout.fraction_bits);
  } else if (code <= layout.largest) {
    const auto rebias = static_cast<uint64_t>(kDoubleBias - layout.bias) << kDoubleFraction;
    size = std::bit_cast<double>((code << (kDoubleFraction - layout.fraction_bits)) + rebias);
  } else if (layout.has_infinity && code == layout.largest + 1) {
    size = std::numeric_limits<double>::infinity();
  }
  return std::bit_cast<double>(std::bit_cast<uint64_t>(size) | uint64_t{is_negative} << 63U);
}

int64_t encoded_slowly(double value, Format format, Rounding rounding) {
  if (format == Format::kFloat64) return std::bit_cast<int64_t>(value);
  const FloatLayout& layout = layout_of(format);
  if (std::isnan(value)) return static_cast<int64_t>(layout.nan);
  const bool is_negative = std::signbit(value);
  const auto size = std::bit_cast<uint64_t>(std::fabs(value));
  constexpr uint64_t kLeadingOne = uint64_t{1} << kDoubleFraction;
  const uint64_t significand = size == 0 ? 0 : (size & (kLeadingOne - 1)) | kLeadingOne;
  const int exponent = static_cast<int>(size >> kDoubleFraction) - kDoubleBias + layout.bias;
  const int dropped =
      std::min(kDoubleFraction - layout.fraction_bits + std::max(1 - exponent, 0), 62);

  const bool is_nearest = rounding == Rounding::kNearestEven;
  const bool is_away = rounding == (is_negative ? Rounding::kDown : Rounding::kUp);
  const uint64_t unit = uint64_t{1} << dropped;
  const uint64_t nudge = is_nearest ? unit / 2 - 1 + (significand >> dropped & 1U)
                         : is_away  ? unit - 1
                                    : 0;
  // The leading one, and a carry out of the fraction, add to the exponent.
  uint64_t code = (static_cast<uint64_t>(std::max(exponent - 1, 0)) << layout.fraction_bits) +
                  ((significand + nudge) >> dropped);
  const bool may_be_infinite = layout.bits > 8 && (is_nearest || is_away || std::isinf(value));
  code = std::min(code, layout.largest + (may_be_infinite ? 1 : 0));
  const bool has_sign = is_negative && (code != 0 || layout.has_negative_zero());
  return static_cast<int64_t>(code | (has_sign ? layout.sign() : 0));
}

int64_t whole_number_of(double value, int bits, bool is_signed) {
  if (std::isnan(value)) return 0;
  const int size_bits = is_signed ? bits - 1 : bits;
  const double limit = power_of_two(size_bits);
  if (value >= limit) return static_cast<int64_t>((Wide{1} << size_bits) - 1);
  if (is_signed) return static_cast<int64_t>(std::max(value, -limit));
  return static_cast<int64_t>(static_cast<uint64_t>(std::max(value, 0.0)));
}

double sticky_double_of(Wide number) {
  auto size = static_cast<uint64_t>(number < 0 ? -number : number);
  constexpr uint64_t kLost = (1U << 11U) - 1;
  if (size >> (kDoubleFraction + 1) != 0 && (size & kLost) != 0) {
    size = (size & ~kLost) | (kLost + 1);
  }
  return number < 0 ? -static_cast<double>(size) : static_cast<double>(size);
}

}  // namespace kvproof::ttir::running
