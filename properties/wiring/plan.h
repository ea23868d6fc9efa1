// The histories that an engine's own tables, slots and cache are given, and the steps that they
// come to.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/attention.h"
#include "properties/histories/served_steps.h"

namespace kvproof::wiring {

using contracts::ServedRow;
using contracts::ServedStep;
using properties::History;

// One group, as its manager sees it. How blocks become pages is the subject's business.
struct Shape {
  int32_t block_tokens = 0;
  int32_t max_model_len = 0;
  model::Policy policy;
  bool reserves_block_zero = true;
};

// A ring's one block is the last of a row's lists, and otherwise there is just one list.
struct Plan {
  int32_t num_blocks = 0;
  int32_t max_requests = 0;
  std::vector<ServedStep> steps;
};

// `blocks` are those that requests can get. Throws std::invalid_argument for a shape that no cache
// has.
Config config_of(const Shape& shape, int32_t blocks, int32_t requests);

// In a small pool.
History random_history(const Shape& shape, uint64_t seed, uint64_t index);
// Only the longest request shows a table that is too narrow. Its last token is a decode.
History longest_request(const Shape& shape);

Plan plan_of(const History& history);
// The tokens of the cells that are read back after the row's writes.
model::Positions readable(const Shape& shape, const ServedRow& row);

// The last few steps.
std::string plan_lines(const Plan& plan);

}  // namespace kvproof::wiring
