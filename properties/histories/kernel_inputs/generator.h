// Random inputs for each kernel alone.
#pragma once

#include <cstdint>
#include <vector>

#include "properties/histories/kernel_inputs/input.h"
#include "properties/search/dice.h"

namespace kvproof::properties {

KernelInput random_kernel_input(Dice& dice, KernelId kernel);

// One for every kernel. This is also what the `kernel_seed` of an older file stands for.
std::vector<KernelInput> random_kernel_inputs(uint64_t seed);

}  // namespace kvproof::properties
