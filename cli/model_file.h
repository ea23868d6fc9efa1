// What each layer of a Hugging Face model keeps, on one tensor-parallel rank.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "kvproof/config.h"

namespace kvproof::cli {

// All the layers of a kind as one group, which may have none. Pages and pools are not set.
struct Model {
  int32_t max_model_len = 0;
  GroupConfig full;
  GroupConfig index;
  GroupConfig window;
  GroupConfig state;
};

std::vector<std::string> kv_cache_dtypes();

// Of `flags.model`. Throws InputError.
Model read_model_file(const Flags& flags);

}  // namespace kvproof::cli
