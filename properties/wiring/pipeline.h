// Supplies requests to an engine's own tables, slots and cache, and shrinks a history that fails.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "properties/histories/served_steps.h"

namespace kvproof::contracts {

// One group, as its manager sees it. How blocks become pages is the subject's business.
struct PipelineShape {
  int32_t block_tokens = 0;
  int32_t max_model_len = 0;
  int32_t window_tokens = 0;
  bool is_ring = false;
  bool reserves_block_zero = true;
};

// A ring's one block is the last of a row's lists, and otherwise there is just one list.
struct Plan {
  int32_t num_blocks = 0;
  int32_t max_requests = 0;
  std::vector<ServedStep> steps;
};

struct PlanFailure {
  std::string rule;
  size_t step = 0;
  std::string text;
};

struct PipelineCheck {
  std::function<std::optional<PlanFailure>(const Plan&)> run;
  std::string subject;
  int64_t histories = 0;
  uint64_t seed = 0;
  std::chrono::milliseconds shrink_time{};
};

struct PipelineReport {
  std::string rule;  // Empty if none is broken.
  std::string text;
  int64_t steps = 0;
  Plan failing_plan;
};

// Random histories in a small pool, and then one request of `max_model_len` tokens. Throws
// std::invalid_argument for a shape that no cache has.
PipelineReport check_pipeline(const PipelineShape& shape, const PipelineCheck& check);

}  // namespace kvproof::contracts
