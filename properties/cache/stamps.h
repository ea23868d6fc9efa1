// What a check stores in place of real keys, values and states: bytes that follow from the scope
// and every token so far, so that a read of anything else shows.
#pragma once

#include <cstdint>

#include "base/mix.h"
#include "kernels/portable.h"

namespace kvproof::properties {

// Of a scope and a prefix of tokens. Zero stands for the state before any token, whose stamp is
// zero.
using Digest = uint64_t;

// The words of one token in one part (keys or values) of a group. They all differ.
struct Stamp {
  uint32_t first = 0;
  uint32_t step = 0;

  KVPROOF_HOST_DEVICE Stamp(Digest digest, int32_t group, int32_t part) {
    if (digest == 0) return;
    const uint64_t bits = mix(digest, 2 * group + part);
    first = static_cast<uint32_t>(bits);
    step = static_cast<uint32_t>(bits >> 32U) | 1U;
  }

  KVPROOF_HOST_DEVICE uint32_t operator[](int32_t word) const { return first + word * step; }
};

}  // namespace kvproof::properties
