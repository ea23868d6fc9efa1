// What the attention layers of a Hugging Face model keep. All of these throw InputError.
#pragma once

#include <string>
#include <vector>

#include "cli/model_keys.h"
#include "cli/model_layers.h"
#include "kvproof/config.h"

namespace kvproof::cli {

bool caches_latents(ModelKeys& model);

// All the layers of one kind, in a plain dtype. Pages and pools are not set.
GroupConfig read_attention(ModelKeys& model, const std::vector<Layer>& layers, Layer kind,
                           const std::string& dtype);

GroupConfig read_indexer(ModelKeys& model, int32_t layers);

// DeepSeek V4. Every layer has a window, and most also have one entry for every 4 or 128 tokens.
bool has_compressed_attention(ModelKeys& model);
std::vector<GroupConfig> read_compressed_attention(ModelKeys& model, int32_t draft_layers,
                                                   const std::string& dtype);

}  // namespace kvproof::cli
