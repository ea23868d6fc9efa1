// The comparisons of differential.h, as a history runs them.
#pragma once

#include "kernels/device.h"
#include "properties/cache/evidence.h"
#include "properties/histories/kernel_inputs/input.h"

namespace kvproof::properties {

// Launches the input's kernel on it.
Violation kernels_agree(const KernelInput& input, kernels::Device& device);

}  // namespace kvproof::properties
