// The state of a Mamba, linear-attention or convolution layer of a Hugging Face model.
#pragma once

#include "cli/model_keys.h"
#include "kvproof/config.h"

namespace kvproof::cli {

// Pages and pools are not set. Throws InputError.
GroupConfig read_states(ModelKeys& model, int32_t layers, int32_t draft_tokens);

}  // namespace kvproof::cli
