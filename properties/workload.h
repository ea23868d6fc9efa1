// Serves a list of real requests with the shipped manager.
#pragma once

#include <cstdint>
#include <span>

#include "properties/history.h"

namespace kvproof::properties {

struct TracedRequest {
  Tokens prompt;
  int32_t output_tokens = 0;
};

struct Served {
  int64_t hit_tokens = 0;
  int64_t refused_requests = 0;  // Too long for the model, or too large for a pool even alone.
  double manager_seconds = 0;
};

// One request at a time, prompts only, with the last token always recomputed.
Served serve_one_by_one(const Config& config, std::span<const TracedRequest> requests);

struct Schedule {
  Served served;
  History history;
};

// As a server would: many at once, prompts in chunks, a few decode steps each, and the newest
// request preempted when memory runs out.
Schedule serve_concurrently(const Config& config, std::span<const TracedRequest> requests);

}  // namespace kvproof::properties
