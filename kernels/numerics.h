// Number formats, in software where a card lacks them, so that every backend has both FP8 formats.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/portable.h"
#include "kvproof/entry_format.h"

namespace kvproof::kernels {

template <class To, class From>
KVPROOF_HOST_DEVICE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// Rounds away the low `dropped` bits, ties to even, and shifts them out.
KVPROOF_HOST_DEVICE inline uint32_t round_bits(uint32_t bits, uint32_t dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U)) >> dropped;
}

KVPROOF_HOST_DEVICE inline float to_float(Bf16 value) {
  return bits_as<float>(uint32_t{value.bits} << 16U);
}

KVPROOF_HOST_DEVICE inline Bf16 to_bf16(float value) {
  return {static_cast<uint16_t>(round_bits(bits_as<uint32_t>(value), 16))};
}

// An exponential that is right to a few units in the last place. The argument must be <= 0.
KVPROOF_DEVICE inline float quick_exp(float value) {
#if defined(KVPROOF_GPU_SOURCE)
  return __expf(value);
#else
  return expf(value);
#endif
}

// A division that is as accurate. The divisor must be from 1 to 2^126.
KVPROOF_DEVICE inline float quick_ratio(float dividend, float divisor) {
#if defined(KVPROOF_GPU_SOURCE)
  return __fdividef(dividend, divisor);
#else
  return dividend / divisor;
#endif
}

// Ignores a NaN in `other`. The host avoids fmaxf, which is a function call there.
KVPROOF_HOST_DEVICE inline float larger_float(float known, float other) {
  return other > known ? other : known;
}

KVPROOF_HOST_DEVICE inline float largest_fp8(Fp8Format format) {
  return format == Fp8Format::kE4m3fn ? 448.0F : 240.0F;
}

// The nearest code, ties to even. Saturates, and keeps NaN.
KVPROOF_HOST_DEVICE inline uint8_t to_fp8(float value, Fp8Format format) {
  const bool fn = format == Fp8Format::kE4m3fn;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  if (fn) {
    uint16_t codes = 0;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(codes) : "f"(value));
    return static_cast<uint8_t>(codes);
  }
#endif
  const uint32_t bits = bits_as<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return fn ? 0x7F : 0x80;
  const uint32_t bias = fn ? 7 : 8;
  const float size = fabsf(value) < largest_fp8(format) ? fabsf(value) : largest_fp8(format);
  const float in_least_steps = size * static_cast<float>(1U << (bias + 2));
  const uint32_t code = in_least_steps < 8
                            ? static_cast<uint32_t>(rintf(in_least_steps))
                            : round_bits(bits_as<uint32_t>(size), 20) - ((127 - bias) << 3U);
  // In fnuz, the code of negative zero is NaN.
  return static_cast<uint8_t>(fn || code != 0 ? code | (bits >> 31U << 7U) : 0);
}

// Of a positive, normal number.
KVPROOF_HOST_DEVICE inline float ceil_to_power_of_two(float value) {
  return bits_as<float>((bits_as<uint32_t>(value) + 0x7FFFFFU) & 0x7F800000U);
}

}  // namespace kvproof::kernels
