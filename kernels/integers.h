// What the formulas use besides + - * / % and comparisons. proofs/machine.h has a symbolic version
// of each, and a test compares the two.
#pragma once

#include <cstdint>

#include "kernels/portable.h"

namespace kvproof::kernels {

KVPROOF_HOST_DEVICE constexpr int64_t widen(int32_t value) { return value; }
KVPROOF_HOST_DEVICE constexpr int32_t narrow(int64_t value) { return static_cast<int32_t>(value); }
KVPROOF_HOST_DEVICE constexpr int32_t larger(int32_t a, int32_t b) { return a < b ? b : a; }

template <class Int>
using WideOf = decltype(widen(Int{}));

KVPROOF_HOST_DEVICE constexpr int32_t wrapping_sum(int32_t a, int32_t b) {
  return static_cast<int32_t>(static_cast<uint32_t>(a) + static_cast<uint32_t>(b));
}

// The value must be positive.
KVPROOF_HOST_DEVICE constexpr bool is_power_of_two(int32_t value) {
  return (value & (value - 1)) == 0;
}

// Clears the sign bit, which shows the compiler that the number is not negative.
KVPROOF_HOST_DEVICE constexpr int32_t without_sign(int32_t value) { return value & INT32_MAX; }

// Negative if either number is. Only the sign of the result has a meaning.
KVPROOF_HOST_DEVICE constexpr int32_t merged_signs(int32_t a, int32_t b) { return a | b; }
KVPROOF_HOST_DEVICE constexpr int64_t merged_signs(int64_t a, int64_t b) { return a | b; }

}  // namespace kvproof::kernels
