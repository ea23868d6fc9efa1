// A valid Config as kernels need it.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/kv.h"
#include "kernels/views.h"
#include "kvproof/config.h"

namespace kvproof::kernels {

// One for each group.
std::vector<TableLayout> table_layouts(const Config& config, int32_t rank = 0);

TensorLayout tensor_layout(const Config& config, int32_t group);

// The group's tensor in one tier, with a whole block for a page.
TensorLayout block_layout(const Config& config, int32_t group, Tier tier);
// The bytes that a copy of one of the group's blocks moves.
int32_t copied_bytes(const Config& config, int32_t group);

// Of a full, window or ssm group.
KvLayout kv_layout(const GroupConfig& group);

}  // namespace kvproof::kernels
