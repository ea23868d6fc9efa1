// A KernelInput as JSON, in the header of a history. docs/files.md has the format.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/files/json_input.h"
#include "properties/histories/kernel_inputs/input.h"

namespace kvproof::properties {

// Throws InputError, also for an input with a flaw.
KernelInput read_kernel_input(const files::Field& field);

nlohmann::ordered_json to_json(KernelInput input);

}  // namespace kvproof::properties
