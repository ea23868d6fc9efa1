// What a token takes in each of vLLM's cache dtypes. All of these throw InputError.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/input.h"
#include "kvproof/config.h"

namespace kvproof::cli {

std::vector<std::string> kv_cache_dtypes();

// One name for all dtypes of a size: "auto" for those of 16 bits, and "fp8" for plain ones of 8.
std::string plain_dtype(const std::string& dtype);

struct CheckpointDtype {
  std::string dtype = "auto";
  bool is_only_for_heads = false;  // vLLM does not apply it to latents.
};

// Of a `quantization_config`, or of a whole hf_quant_config.json.
CheckpointDtype read_checkpoint_dtype(const Field& quantization);

// Whether the first and last two layers of a model without states stay in 16 bits.
bool spares_outer_layers(const std::string& dtype);

struct HeadChannels {
  int64_t keys;
  int64_t values;
  int64_t rotary;  // Of the keys.
};

// These take a plain dtype.
void set_head_bytes(GroupConfig& group, const std::string& dtype, HeadChannels channels);
void set_latent_bytes(GroupConfig& group, const std::string& dtype, int64_t latent, int64_t rotary);

}  // namespace kvproof::cli
