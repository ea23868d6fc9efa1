// Floats of every format, kept as their bits. A double holds any of them exactly.
#pragma once

#include <bit>
#include <cstdint>

#include "ttir/kernel.h"

namespace kvproof::ttir::running {

enum class Rounding : uint8_t { kNearestEven, kTowardsZero, kDown, kUp };

inline bool is_float(const Type& type) {
  return !type.is_pointer && type.scalar.format != Format::kInteger &&
         type.scalar.format != Format::kOther;
}

inline float float32_of(int64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
inline int64_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

double decoded_slowly(int64_t bits, Format format);
int64_t encoded_slowly(double value, Format format, Rounding rounding);

// Bits above the format's own are ignored.
inline double decoded(int64_t bits, Format format) {
  if (format == Format::kFloat32) return float32_of(bits);
  if (format == Format::kBFloat16) return float32_of(bits << 16);
  return decoded_slowly(bits, format);
}

// FP8 saturates, as a GPU's conversions do.
inline int64_t encoded(double value, Format format, Rounding rounding = Rounding::kNearestEven) {
  const bool is_native = format == Format::kFloat32 && rounding == Rounding::kNearestEven;
  return is_native ? bits_of(static_cast<float>(value)) : encoded_slowly(value, format, rounding);
}

// Rounds towards zero and saturates, as a GPU does.
int64_t whole_number_of(double value, int bits, bool is_signed);
// Rounded so that a second rounding, to a narrower format, gives what a single one would.
double sticky_double_of(Wide number);

}  // namespace kvproof::ttir::running
