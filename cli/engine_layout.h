// Lays a model's cache out as vLLM does. docs/layout.md has the rules, and where they differ.
#pragma once

#include <cstdint>

#include "cli/model_file.h"

namespace kvproof::cli {

// It may not be valid.
Config lay_out(const Model& model, const Flags& flags);

// What one block id costs, in all layers.
int64_t block_bytes(const Config& config, int32_t pool);

}  // namespace kvproof::cli
