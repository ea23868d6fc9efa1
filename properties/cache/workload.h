// Serves a list of real requests with the shipped manager.
#pragma once

#include <cstdint>
#include <span>

#include "impl/cache_manager.h"
#include "properties/histories/history.h"

namespace kvproof::properties {

struct TracedRequest {
  Tokens prompt;
  int32_t output_tokens = 0;
  Scope scope;
};

struct Served {
  int64_t hit_tokens = 0;
  int64_t refused_requests = 0;  // Too long for the model, or too large for a pool even alone.
  double manager_seconds = 0;
};

// One request at a time, prompts only, with the last token always recomputed.
class SerialServer {
 public:
  explicit SerialServer(const Config& config);

  void serve(const TracedRequest& request);
  const Served& served() const { return served_; }

 private:
  impl::CacheManager manager_;
  int32_t block_tokens_;
  int32_t chunk_tokens_ = kMaxModelLen;
  Served served_;
};

struct Schedule {
  Served served;
  History history;
};

// As a server would: many at once, prompts in chunks, a few decode steps each, and the newest
// request preempted when memory runs out.
Schedule serve_concurrently(const Config& config, std::span<const TracedRequest> requests);

}  // namespace kvproof::properties
