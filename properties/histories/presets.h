// Named configs: a tiny one for each group kind, a hybrid, and a real deployment.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kvproof/config.h"

namespace kvproof::properties {

std::vector<std::string> preset_names();
std::optional<Config> find_preset(std::string_view name);

// Sets each tensor's stride to the least that its groups allow. A pool without groups gets one
// word.
void set_dense_strides(Config& config);
// The multiples of this are the strides that split into the pages of every group of a tensor.
int64_t stride_step_bytes(const Config& config, int32_t pool, int32_t tensor);

}  // namespace kvproof::properties
