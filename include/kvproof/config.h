// The geometry of a cache. Plain data: the model and the implementation each derive their own
// sizes and addresses from it.
#pragma once

#include <absl/status/status.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kvproof/entry_format.h"
#include "kvproof/units.h"

namespace kvproof {

enum class GroupKind : uint8_t {
  kFull,    // Every token.
  kWindow,  // Sink tokens and the last `window_tokens`, or the last chunk.
  kPooled,  // One quantized entry per `entry_tokens` tokens.
  kRing,    // The last `ring_tokens` raw tokens, from which a pooled group's open entry is made.
  kSsm,     // One running state per request, and snapshots of it in the tree.
  kCompressed,  // One latent per `entry_tokens` tokens, stored as it is given.
};

const char* name_of(GroupKind kind);

// One space of block ids, and the memory behind it.
struct PoolConfig {
  // The pool hands out, and backs with memory, the ids in [first_block, num_blocks).
  int32_t num_blocks = 0;
  int32_t first_block = 0;
  // The block stride of each tensor. Every block id has a place in every tensor.
  std::vector<int64_t> stride_bytes;
  // Blocks in pinned host memory. They have the ids from `num_blocks` on, and no table names them.
  int32_t host_blocks = 0;

  Tier tier_of(BlockId block) const {
    return block.value < num_blocks ? Tier::kDevice : Tier::kHost;
  }
  int32_t first_in(Tier tier) const { return tier == Tier::kDevice ? first_block : num_blocks; }
  int32_t blocks_in(Tier tier) const {
    return tier == Tier::kDevice ? num_blocks - first_block : host_blocks;
  }
  friend bool operator==(const PoolConfig&, const PoolConfig&) = default;
};

// Layers that keep the same tokens and share a table. Sizes are those of one layer.
struct GroupConfig {
  std::string name;
  GroupKind kind = GroupKind::kFull;
  int32_t layers = 1;
  // Groups in one tensor overlay the same memory; only their block ids keep them apart.
  int32_t pool = 0;
  int32_t tensor = 0;

  // All but ring and ssm: the tokens that a table cell stands for. Divides `rank_tokens()`.
  int32_t page_tokens = 0;

  // full, window: either keys and values per head (GQA), a page holding its keys, then its values,
  int32_t kv_heads = 0;
  int32_t head_bytes = 0;
  bool heads_first = false;  // [head, token, byte] rather than [token, head, byte].
  // or a latent and a rotary part, side by side for each token (MLA) or compressed entry.
  int32_t latent_bytes = 0;
  int32_t rope_bytes = 0;

  // window
  int32_t window_tokens = 0;
  int32_t sink_tokens = 0;

  // pooled; a compressed group has `entry_tokens` and `rides_on`
  int32_t entry_tokens = 0;
  Fp8Format fp8_format = Fp8Format::kE4m3fn;
  PageLayout page_layout = PageLayout::kLinear;
  std::optional<int32_t> rides_on;  // The group whose blocks it uses, in another tensor.
  std::optional<int32_t> ring;      // Its ring group, unless `entry_tokens` is 1.

  // ring
  int32_t ring_tokens = 0;

  // ssm
  int32_t state_bytes = 0;

  // window, in place of `window_tokens`: a query attends only to its own chunk.
  int32_t chunk_tokens = 0;
  // GQA: all the quantization scales of one token and head. They follow that head's value.
  int32_t scale_bytes = 0;
  // GQA: a value head, where it is not `head_bytes` like a key head.
  int32_t value_bytes = 0;

  friend bool operator==(const GroupConfig&, const GroupConfig&) = default;
};

// Whether the group's table has cells for every block ordinal, rather than one for the request.
inline bool is_paged(GroupKind kind) { return kind != GroupKind::kRing && kind != GroupKind::kSsm; }
inline bool is_paged(const GroupConfig& group) { return is_paged(group.kind); }

// Whether a row of the group's pages stands for `entry_tokens` tokens.
inline bool has_entries(GroupKind kind) {
  return kind == GroupKind::kPooled || kind == GroupKind::kCompressed;
}

struct Config {
  int32_t block_tokens = 0;
  int32_t max_model_len = 0;
  // The rows of each table.
  int32_t max_requests = 0;
  // The most speculative tokens in a row of a step. Rings need room for them, and each takes a
  // block in every ssm group.
  int32_t draft_tokens = 0;
  // For tests. Makes a manager recount its bookkeeping after every operation. In a small cache it
  // also cuts the tree's hash to one bit, so that keys collide.
  bool deep_checks = false;
  std::vector<PoolConfig> pools;
  std::vector<GroupConfig> groups;
  // Lets a hit end inside a block.
  bool partial_reuse = false;
  // Makes a manager report each change to its tree.
  bool kv_events = false;
  // Context parallelism: the tokens of paged groups are dealt to the ranks in turn,
  // `interleave_tokens` at a time. Every rank has the same block ids and tables, and its own copy
  // of each ring and state.
  int32_t ranks = 1;
  int32_t interleave_tokens = 1;

  bool has_host_tier() const {
    return std::ranges::any_of(pools, [](const PoolConfig& pool) { return pool.host_blocks > 0; });
  }
  // What one rank stores of a block.
  int32_t rank_tokens() const { return block_tokens / ranks; }
  int32_t group_count() const { return static_cast<int32_t>(groups.size()); }
  int32_t pool_count() const { return static_cast<int32_t>(pools.size()); }
  friend bool operator==(const Config&, const Config&) = default;
};

inline constexpr int32_t kMaxBlockTokens = 1 << 16;
inline constexpr int32_t kMaxRequests = 1 << 16;
inline constexpr int32_t kMaxGroups = 64;
inline constexpr int32_t kMaxEntryTokens = 128;
inline constexpr int32_t kMaxDraftTokens = 1024;
inline constexpr int32_t kMaxRanks = 64;
inline constexpr int32_t kMaxKvHeads = 1024;
inline constexpr int64_t kMaxStrideBytes = int64_t{1} << 30;
inline constexpr int64_t kMaxTableCells = int64_t{1} << 30;

// The error names the first field that is wrong, as in "groups[1].page_tokens: ...".
absl::Status validate(const Config& config);

}  // namespace kvproof
