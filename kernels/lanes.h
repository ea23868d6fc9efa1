// Sets of a warp's lanes, as `ballot` returns them: bit `lane` says whether that lane is a member.
#pragma once

#include <cstdint>

#include "kernels/portable.h"

namespace kvproof::kernels {

KVPROOF_HOST_DEVICE constexpr bool has_lane(uint64_t lanes, int32_t lane) {
  return (lanes >> lane & 1U) != 0;
}

KVPROOF_HOST_DEVICE constexpr uint64_t members_before(uint64_t lanes, int32_t lane) {
  return lanes & ((uint64_t{1} << lane) - 1);
}

// The set must not be empty.
template <class Warp>
KVPROOF_DEVICE int32_t first_lane(uint64_t lanes) {
  return Warp::count_bits(~lanes & (lanes - 1));
}

KVPROOF_HOST_DEVICE constexpr uint64_t without_first_lane(uint64_t lanes) {
  return lanes & (lanes - 1);
}

}  // namespace kvproof::kernels
