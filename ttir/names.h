// What the IR calls its operations and types.
#pragma once

#include <string>

#include "ttir/kernel.h"

namespace kvproof::ttir {

// Sets an operation's code from its name and attributes.
void classify(Op& op);
// As in "i32" or "bf16".
Scalar scalar_named(const std::string& name);

}  // namespace kvproof::ttir
