#include "properties/cache/explorer/space.h"

#include <absl/strings/str_cat.h>

#include <cmath>
#include <numeric>

namespace kvproof::explorer {
namespace {

// With these, every number in a state's key fits a byte.
constexpr int64_t kMostTokens = 32;
constexpr int64_t kMostBlocks = 64;
constexpr int64_t kMostDrafts = 4;
// Each is tried in every state.
constexpr double kMostPrompts = 1024;
// The pools are allocated again for each history that runs on the device.
constexpr int64_t kMostBytes = int64_t{64} << 20U;

}  // namespace

std::optional<std::string> flaw_of(const Space& space) {
  const Config& config = space.config;
  if (const absl::Status status = validate(config); !status.ok()) {
    return std::string(status.message());
  }
  int64_t blocks = 0;
  for (const PoolConfig& pool : config.pools) {
    for (const Tier tier : kTiers) blocks += pool.blocks_in(tier);
  }
  struct Bound {
    const char* what;
    int64_t value;
    int64_t most;
  };
  for (const auto& [what, value, most] :
       {Bound{"requests", config.max_requests, kMostRequests},
        Bound{"tokens in a request", config.max_model_len, kMostTokens},
        Bound{"blocks in all pools and tiers", blocks, kMostBlocks},
        Bound{"token values", space.token_values, kMostTokenValues},
        Bound{"drafts", config.draft_tokens, kMostDrafts}}) {
    if (value > most) {
      return absl::StrCat(value, " ", what, " are too many to explore; the most is ", most);
    }
  }
  if (std::pow(space.token_values, config.max_model_len) > kMostPrompts) {
    return absl::StrCat(config.max_model_len, " tokens of ", space.token_values,
                        " values make too many prompts to explore; the most is ", kMostPrompts);
  }
  int64_t bytes = 0;
  for (const PoolConfig& pool : config.pools) {
    bytes += std::reduce(pool.stride_bytes.begin(), pool.stride_bytes.end()) * config.ranks *
             (pool.blocks_in(Tier::kDevice) + pool.blocks_in(Tier::kHost));
  }
  if (bytes > kMostBytes) {
    return absl::StrCat("pools of ", bytes, " bytes are too large to explore; the most is ",
                        kMostBytes);
  }
  return {};
}

}  // namespace kvproof::explorer
