// Inputs one step smaller than a given one, boldest first. None has a flaw, and no step undoes
// another.
#pragma once

#include <vector>

#include "properties/histories/kernel_inputs/input.h"

namespace kvproof::properties {

// `configs` are simpler than the input's own, and may be invalid or the same.
std::vector<KernelInput> smaller_inputs(const KernelInput& input,
                                        const std::vector<Config>& configs);

}  // namespace kvproof::properties
