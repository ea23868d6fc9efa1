#include "kvproof/config.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <limits>

namespace kvproof {
namespace {

constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();
// Pages start at whole 32-bit words, and a stamp needs one.
constexpr int64_t kWordBytes = 4;

// Keeps the first complaint about the fields under one path.
class Rules {
 public:
  Rules(absl::Status& status, std::string path) : status_(status), path_(std::move(path)) {}

  bool ok() const { return status_.ok(); }

  template <class... Words>
  void require(bool holds, std::string_view field, const Words&... cause) {
    if (holds || !ok()) return;
    status_ = absl::InvalidArgumentError(absl::StrCat(path_, std::string(field), ": ", cause...));
  }

  void range(std::string_view field, int64_t value, int64_t least, int64_t most) {
    require(least <= value && value <= most, field, "must be from ", least, " to ", most, ", not ",
            value);
  }

  void words(std::string_view field, int64_t bytes, int64_t least) {
    range(field, bytes, least, kMaxStrideBytes);
    require(bytes % kWordBytes == 0, field, "must be a multiple of ", kWordBytes, ", not ", bytes);
  }

 private:
  absl::Status& status_;
  std::string path_;
};

void check_pool(const PoolConfig& pool, Rules rules) {
  rules.range("num_blocks", pool.num_blocks, 1, kMaxInt32);
  rules.range("first_block", pool.first_block, 0, int64_t{pool.num_blocks} - 1);
  rules.range("host_blocks", pool.host_blocks, 0, kMaxInt32 - pool.num_blocks);
  rules.require(!pool.stride_bytes.empty() && std::ssize(pool.stride_bytes) <= kMaxGroups,
                "stride_bytes", "needs from 1 to ", kMaxGroups, " strides");
  for (const int64_t stride : pool.stride_bytes) rules.words("stride_bytes", stride, kWordBytes);
}

void check_reach(const GroupConfig& group, Rules& rules) {
  // With a window or a chunk of 1, a hit would need no block at all.
  if (group.chunk_tokens == 0) {
    rules.range("window_tokens", group.window_tokens, 2, kMaxModelLen);
  } else {
    rules.range("chunk_tokens", group.chunk_tokens, 2, kMaxModelLen);
    rules.require(group.window_tokens == 0, "chunk_tokens",
                  "give either chunk_tokens or window_tokens, not both");
  }
  rules.range("sink_tokens", group.sink_tokens, 0, kMaxModelLen);
}

// Returns the bytes of one token or entry.
int64_t check_latent(const GroupConfig& group, Rules& rules) {
  rules.require(group.kv_heads == 0 && group.head_bytes == 0 && !group.heads_first, "latent_bytes",
                "give either latent_bytes (MLA) or kv_heads (GQA), not both");
  rules.require(group.scale_bytes == 0 && group.value_bytes == 0, "latent_bytes",
                "a latent includes its scales, so it has no scale_bytes or value_bytes");
  rules.words("latent_bytes", group.latent_bytes, kWordBytes);
  rules.words("rope_bytes", group.rope_bytes, 0);
  return rules.ok() ? int64_t{group.latent_bytes} + group.rope_bytes : 0;
}

// Each check of a kind returns the bytes that one page of it needs.
int64_t check_attention(const GroupConfig& group, Rules& rules) {
  if (group.kind == GroupKind::kWindow) check_reach(group, rules);
  if (group.latent_bytes != 0 || group.rope_bytes != 0) {
    return check_latent(group, rules) * group.page_tokens;
  }
  rules.range("kv_heads", group.kv_heads, 1, kMaxKvHeads);
  rules.range("head_bytes", group.head_bytes, kWordBytes, kMaxStrideBytes);
  if (group.value_bytes != 0)
    rules.range("value_bytes", group.value_bytes, kWordBytes, kMaxStrideBytes);
  rules.range("scale_bytes", group.scale_bytes, 0, kMaxStrideBytes);
  if (!rules.ok()) return 0;
  const int64_t value_bytes = group.value_bytes != 0 ? group.value_bytes : group.head_bytes;
  return (group.head_bytes + value_bytes + group.scale_bytes) * group.kv_heads * group.page_tokens;
}

const GroupConfig* group_of_kind(const Config& config, int32_t index, GroupKind kind) {
  const bool found =
      index >= 0 && index < config.group_count() && config.groups[index].kind == kind;
  return found ? &config.groups[index] : nullptr;
}

void check_entries(const Config& config, const GroupConfig& group, Rules& rules) {
  rules.range("entry_tokens", group.entry_tokens, 1, kMaxEntryTokens);
  if (!rules.ok()) return;
  rules.require(group.page_tokens % group.entry_tokens == 0, "entry_tokens", group.entry_tokens,
                " does not divide page_tokens (", group.page_tokens, ")");
  rules.require(config.ranks == 1 || config.interleave_tokens % group.entry_tokens == 0,
                "entry_tokens", group.entry_tokens, " does not divide interleave_tokens (",
                config.interleave_tokens, "), so ranks would split an entry");
}

void check_rider(const Config& config, const GroupConfig& group, Rules& rules) {
  if (!group.rides_on) return;
  const GroupConfig* host = group_of_kind(config, *group.rides_on, GroupKind::kFull);
  if (group.kind == GroupKind::kPooled) {
    rules.require(host != nullptr, "rides_on", "must name a full group");
  } else {
    if (host == nullptr) host = group_of_kind(config, *group.rides_on, GroupKind::kCompressed);
    rules.require(host != nullptr && !host->rides_on, "rides_on",
                  "must name a full or compressed group that has blocks of its own");
  }
  const auto shares_bytes = [&](const GroupConfig& other) {
    return (&other == host || other.rides_on == group.rides_on) && &other != &group &&
           other.tensor == group.tensor;
  };
  rules.require(host == nullptr || host->pool == group.pool, "pool",
                "must be the pool of the group that it rides on");
  rules.require(std::ranges::none_of(config.groups, shares_bytes), "tensor",
                "another group with the same blocks is in tensor ", group.tensor);
}

int64_t check_compressed(const Config& config, const GroupConfig& group, Rules& rules) {
  check_entries(config, group, rules);
  check_rider(config, group, rules);
  const int64_t entry_bytes = check_latent(group, rules);
  return rules.ok() ? entry_bytes * (group.page_tokens / group.entry_tokens) : 0;
}

int64_t check_pooled(const Config& config, const GroupConfig& group, Rules& rules) {
  check_entries(config, group, rules);
  if (!rules.ok()) return 0;
  const int32_t page_entries = group.page_tokens / group.entry_tokens;
  rules.require(group.page_layout == PageLayout::kLinear || page_entries % 16 == 0, "page_layout",
                "a tiled page needs a multiple of 16 entries, not ", page_entries);
  rules.require(group.ring.has_value() == (group.entry_tokens > 1), "ring",
                "a pooled group has a ring exactly when entry_tokens is more than 1");
  if (group.ring) {
    rules.require(group_of_kind(config, *group.ring, GroupKind::kRing) != nullptr, "ring",
                  "must name a ring group");
  }
  check_rider(config, group, rules);
  return int64_t{page_entries} * kEntryBytes;
}

int64_t check_ring(const Config& config, int32_t index, Rules& rules) {
  const GroupConfig& ring = config.groups[index];
  const auto is_fed = [&](const GroupConfig& group) { return group.ring == index; };
  rules.require(std::ranges::count_if(config.groups, is_fed) == 1, "name",
                "exactly one pooled group must name \"", ring.name, "\" as its ring");
  rules.range("ring_tokens", ring.ring_tokens, 1, kMaxBlockTokens);
  if (!rules.ok()) return 0;
  const int32_t entry_tokens = std::ranges::find_if(config.groups, is_fed)->entry_tokens;
  const int64_t needed = int64_t{entry_tokens} + config.draft_tokens - 1;
  rules.require(ring.ring_tokens >= needed, "ring_tokens", "must be at least ", needed,
                " (entry_tokens + draft_tokens - 1), not ", ring.ring_tokens);
  return int64_t{ring.ring_tokens} * 2 * kEntryChannels * static_cast<int64_t>(sizeof(Bf16));
}

int64_t check_kind(const Config& config, int32_t index, Rules& rules) {
  const GroupConfig& group = config.groups[index];
  rules.require(group.kind == GroupKind::kPooled || !group.ring, "kind",
                "only a pooled group has a ring");
  rules.require(has_entries(group.kind) || !group.rides_on, "kind",
                "only a pooled or compressed group rides on another group");
  rules.require(group.kind == GroupKind::kWindow || group.chunk_tokens == 0, "chunk_tokens",
                "only a window group has chunks");
  if (group.kind == GroupKind::kCompressed) return check_compressed(config, group, rules);
  if (group.kind == GroupKind::kPooled) return check_pooled(config, group, rules);
  if (group.kind == GroupKind::kRing) return check_ring(config, index, rules);
  if (group.kind != GroupKind::kSsm) return check_attention(group, rules);
  rules.words("state_bytes", group.state_bytes, kWordBytes);
  return group.state_bytes;
}

void check_group(const Config& config, int32_t index, Rules rules) {
  const GroupConfig& group = config.groups[index];
  rules.require(!group.name.empty(), "name", "must not be empty");
  rules.require(std::ranges::count(config.groups, group.name, &GroupConfig::name) == 1, "name",
                "two groups are called \"", group.name, "\"");
  rules.range("layers", group.layers, 1, 4096);
  rules.range("pool", group.pool, 0, config.pool_count() - 1);
  if (is_paged(group)) rules.range("page_tokens", group.page_tokens, 1, config.rank_tokens());
  if (!rules.ok()) return;

  const PoolConfig& pool = config.pools[group.pool];
  rules.range("tensor", group.tensor, 0, std::ssize(pool.stride_bytes) - 1);
  rules.require(!is_paged(group) || config.rank_tokens() % group.page_tokens == 0, "page_tokens",
                group.page_tokens, " does not divide block_tokens",
                config.ranks == 1 ? " (" : " / ranks (", config.rank_tokens(), ")");
  const int64_t page_bytes = check_kind(config, index, rules);
  if (!rules.ok()) return;

  const int64_t pages = is_paged(group) ? config.rank_tokens() / group.page_tokens : 1;
  const int64_t stride = pool.stride_bytes[group.tensor];
  rules.require(stride >= page_bytes * pages, "tensor", "a block needs ", page_bytes * pages,
                " bytes, but the tensor's stride_bytes is ", stride);
  rules.require(stride % (pages * kWordBytes) == 0, "tensor", "stride_bytes (", stride,
                ") does not split into ", pages, " pages of whole 4-byte words");
  rules.require(pool.num_blocks * pages <= kMaxInt32, "page_tokens", pool.num_blocks, " blocks of ",
                pages, " pages do not fit a 32-bit page index");
  const int64_t blocks = (config.max_model_len - 1) / config.block_tokens + 1;
  rules.require(!is_paged(group) || blocks * pages * config.max_requests <= kMaxTableCells,
                "page_tokens", "the table would have more than ", kMaxTableCells, " cells");
}

}  // namespace

const char* name_of(GroupKind kind) {
  constexpr const char* kNames[] = {"full", "window", "pooled", "ring", "ssm", "compressed"};
  return kNames[static_cast<int>(kind)];
}

absl::Status validate(const Config& config) {
  absl::Status status;
  Rules rules(status, "");
  rules.range("block_tokens", config.block_tokens, 1, kMaxBlockTokens);
  rules.range("max_model_len", config.max_model_len, 1, kMaxModelLen);
  rules.range("max_requests", config.max_requests, 1, kMaxRequests);
  rules.range("draft_tokens", config.draft_tokens, 0, kMaxDraftTokens);
  rules.range("ranks", config.ranks, 1, kMaxRanks);
  rules.range("interleave_tokens", config.interleave_tokens, 1, kMaxBlockTokens);
  rules.require(!rules.ok() || config.block_tokens % (config.ranks * config.interleave_tokens) == 0,
                "block_tokens", config.block_tokens,
                " is not a multiple of ranks * interleave_tokens");
  rules.require(!config.pools.empty() && config.pool_count() <= kMaxGroups, "pools",
                "needs from 1 to ", kMaxGroups, " pools");
  rules.require(!config.groups.empty() && config.group_count() <= kMaxGroups, "groups",
                "needs from 1 to ", kMaxGroups, " groups");
  for (int32_t pool = 0; pool < config.pool_count() && status.ok(); ++pool) {
    check_pool(config.pools[pool], Rules(status, absl::StrCat("pools[", pool, "].")));
  }
  for (int32_t group = 0; group < config.group_count() && status.ok(); ++group) {
    check_group(config, group, Rules(status, absl::StrCat("groups[", group, "].")));
  }
  // Otherwise any prompt would hit up to the start of a chunk, with nothing cached at all.
  const auto has_chunks = [](const GroupConfig& group) { return group.chunk_tokens > 0; };
  rules.require(!std::ranges::all_of(config.groups, has_chunks), "groups",
                "needs a group without chunk_tokens, since a hit of whole chunks needs no block");
  return status;
}

}  // namespace kvproof
