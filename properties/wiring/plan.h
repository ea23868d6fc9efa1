// The histories that an engine's own tables, slots and cache are given, and the steps that they
// come to.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/attention.h"
#include "properties/histories/served_steps.h"
#include "properties/wiring/copies.h"

namespace kvproof::wiring {

using properties::History;

// One group, as its manager sees it. How blocks become pages is the subject's business.
struct Shape {
  int32_t block_tokens = 0;
  int32_t max_model_len = 0;
  model::Policy policy;
  bool reserves_block_zero = true;
  int32_t draft_tokens = 0;
  int32_t ranks = 1;
  int32_t interleave_tokens = 1;
};

// A ring's one block is the last of its lists, and otherwise there is just one list.
struct PlannedRow : contracts::ServedRow {
  int32_t written_tokens = 0;  // How far earlier steps wrote, with drafts that were rejected.
  bool is_forked = false;

  int32_t first() const { return batch.first_position.value; }
  int32_t end() const { return first() + batch.token_count; }
};

struct PlannedStep {
  int64_t operations = 0;    // Up to and including this one.
  std::vector<Copy> copies;  // They come first, in order.
  std::vector<PlannedRow> rows;
};

struct Plan {
  int32_t num_blocks = 0;
  int32_t max_requests = 0;
  std::vector<PlannedStep> steps;
};

// `blocks` are those that requests can get. Throws std::invalid_argument for a shape that no cache
// has.
Config config_of(const Shape& shape, int32_t blocks, int32_t requests);

// In a small pool. Forks and partial reuse need a subject that can copy a block.
History random_history(const Shape& shape, bool can_copy, uint64_t seed, uint64_t index);
// Only the longest request shows a table that is too narrow. Its last step is a decode, with all
// the drafts that it may have.
History longest_request(const Shape& shape);

Plan plan_of(const History& history);
// The tokens of the cells that are read back after the row's writes.
model::Positions readable(const Shape& shape, const PlannedRow& row);

// The last few steps.
std::string plan_lines(const Plan& plan);

}  // namespace kvproof::wiring
