// The hash from which test data is made. It is constexpr so that GPU code can call it too.
#pragma once

#include <cstdint>

namespace kvproof::properties {

// SplitMix64's finalizer. Stored cases depend on its values.
constexpr uint64_t mix(uint64_t a, uint64_t b) {
  uint64_t bits = a + (b + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

}  // namespace kvproof::properties
