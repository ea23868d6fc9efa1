// A valid Config as kernels need it.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/kv.h"
#include "kernels/views.h"
#include "kvproof/config.h"

namespace kvproof::kernels {

// One for each group.
std::vector<TableLayout> table_layouts(const Config& config);

TensorLayout tensor_layout(const Config& config, int32_t group);

// Of a full, window or ssm group.
KvLayout kv_layout(const GroupConfig& group);

}  // namespace kvproof::kernels
