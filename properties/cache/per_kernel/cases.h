// The comparisons of differential.h, as a history runs them.
#pragma once

#include <cstdint>

#include "kernels/device.h"
#include "properties/cache/evidence.h"

namespace kvproof::properties {

// Launches every kernel on cases that the seed draws.
Violation kernels_agree(uint64_t seed, kernels::Device& device);

}  // namespace kvproof::properties
