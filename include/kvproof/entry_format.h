// How a pooled entry is stored: 128 FP8 values and one fp32 scale.
#pragma once

#include <cstdint>

namespace kvproof {

inline constexpr int32_t kEntryChannels = 128;
inline constexpr int32_t kEntryBytes = 132;

enum class Fp8Format : uint8_t {
  kE4m3fn,    // NVIDIA and gfx950.
  kE4m3fnuz,  // gfx942.
};

// A page holds the values of all its entries, then their scales. The values lie:
enum class PageLayout : uint8_t {
  kLinear,  // entry after entry;
  kTiled,   // in tiles of 16 entries by 16 channels.
};

// The bits of a bfloat16.
struct Bf16 {
  uint16_t bits = 0;

  // Spelt out, because nvcc compiles a user's test as C++17 unless told otherwise.
  friend bool operator==(const Bf16& left, const Bf16& right) { return left.bits == right.bits; }
};

}  // namespace kvproof
