// Reads Triton's IR in MLIR's generic form, in which every operation is written alike.
#pragma once

#include <string_view>

#include "ttir/kernel.h"

namespace kvproof::ttir {

// Of the module's first function. Throws Unsupported, with the line of the text.
Kernel parse_kernel(std::string_view module);

}  // namespace kvproof::ttir
