#include "cli/engine_layout.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "cli/input.h"
#include "kernels/formulas.h"
#include "properties/histories/presets.h"

namespace kvproof::cli {
namespace {

using kernels::ceil_div;

constexpr int32_t kDefaultBlockTokens = 64;
constexpr int32_t kCompressedBlockTokens = 256;
// A window's own pool needs room for the window and for one step's tokens.
constexpr int32_t kStepTokens = 16'384;
constexpr int32_t kDefaultRequests = 256;
constexpr int64_t kDefaultCacheBytes = int64_t{64} << 30;
// The kernels of MLA and of the indexer want these.
constexpr int64_t kLatentAlignment = 128;
// Its states can be saved only between chunks.
constexpr int64_t kDeltaNetChunkTokens = 64;
constexpr int32_t kFewestPageEntries = 32;
constexpr int32_t kMostPageEntries = 64;

int64_t round_up(int64_t number, int64_t step) { return ceil_div(number, step) * step; }

int64_t token_bytes(const GroupConfig& group) {
  const int64_t value_bytes = group.value_bytes > 0 ? group.value_bytes : group.head_bytes;
  return group.kv_heads * (group.head_bytes + value_bytes + group.scale_bytes) +
         group.latent_bytes + group.rope_bytes;
}

bool is_compressed(const Model& model) {
  return model.attention[0].page_tokens > 0 || model.attention[0].kind == GroupKind::kCompressed;
}

// A block of attention must have room for a state, as they share a pool.
int32_t choose_block_tokens(const Model& model, const Flags& flags) {
  int64_t tokens = flags.block_size.value_or(is_compressed(model) ? kCompressedBlockTokens
                                                                  : kDefaultBlockTokens);
  if (model.state.layers > 0) {
    const GroupConfig& attention = model.attention[0];
    const int64_t step =
        std::lcm(std::max(tokens, attention.latent_bytes > 0 ? kLatentAlignment : 1),
                 model.state.name == "gdn" ? kDeltaNetChunkTokens : 1);
    const int64_t bytes = std::max<int64_t>(token_bytes(attention), 1);
    tokens = round_up(ceil_div<int64_t>(model.state.state_bytes, bytes), step);
  }
  if (model.index.entry_tokens > 1) {
    tokens = round_up(tokens, int64_t{kFewestPageEntries} * model.index.entry_tokens);
  }
  if (tokens > kMaxBlockTokens) {
    throw InputError(absl::StrCat(flags.model, ": a block would need ", tokens,
                                  " tokens, past the limit of ", kMaxBlockTokens));
  }
  return static_cast<int32_t>(tokens);
}

int32_t choose_page_tokens(const Model& model, int32_t block_tokens) {
  const int32_t entry_tokens = model.index.entry_tokens;
  if (model.index.layers == 0) return block_tokens;
  if (block_tokens % (kMostPageEntries * entry_tokens) == 0) return kMostPageEntries * entry_tokens;
  return entry_tokens > 1 ? kFewestPageEntries * entry_tokens : block_tokens;
}

// Groups overlay each other, so all get about as many layers as the rarest kind has.
int32_t layers_per_group(const Model& model) {
  int32_t least = std::numeric_limits<int32_t>::max();
  int32_t most = 0;
  int32_t all = 0;
  std::vector<GroupConfig> kinds = model.attention;
  kinds.push_back(model.state);
  for (const GroupConfig& kind : kinds) {
    if (kind.layers > 0) least = std::min(least, kind.layers);
    most = std::max(most, kind.layers);
    all += kind.layers;
  }
  if (2 * most < 3 * least || is_compressed(model)) return most;
  return std::max(least, ceil_div(all, kMaxGroups * 3 / 4));
}

// vLLM would give a kind with fewer bytes larger blocks, but a Config has one block size.
int32_t pool_for(Config& config, const GroupConfig& kind) {
  for (const GroupConfig& group : config.groups) {
    const bool is_attention = group.kind == GroupKind::kFull || group.kind == GroupKind::kWindow;
    if (is_attention && token_bytes(group) == token_bytes(kind)) return group.pool;
  }
  config.pools.push_back({.first_block = 1});  // Block 0 is vLLM's null block.
  return config.pool_count() - 1;
}

void add_groups(Config& config, const GroupConfig& kind, int32_t most_layers) {
  const int32_t count = ceil_div(kind.layers, most_layers);
  for (int32_t at = 0; at < count; ++at) {
    GroupConfig& group = config.groups.emplace_back(kind);
    if (count > 1) absl::StrAppend(&group.name, at);
    group.layers = ceil_div(kind.layers - at, count);
  }
}

// It rides on group 0, in a tensor that its ring overlays.
void add_indexer(Config& config, GroupConfig index, const Flags& flags) {
  const int32_t entry_tokens = index.entry_tokens;
  index.tensor = 1;
  index.rides_on = 0;
  if (entry_tokens > 1) index.ring = config.group_count() + 1;
  config.groups.push_back(index);
  if (!index.ring) return;
  const uint32_t entries = ceil_div(entry_tokens + config.draft_tokens, entry_tokens);
  const auto ring_tokens = static_cast<int32_t>(entry_tokens * std::bit_ceil(entries));
  config.groups.push_back({.name = "tail",
                           .kind = GroupKind::kRing,
                           .layers = index.layers,
                           .tensor = 1,
                           .ring_tokens = flags.ring_size.value_or(ring_tokens)});
}

// As many blocks in each pool as fit the default size, and enough for the longest request.
void size_pools(Config& config) {
  int64_t bytes = 0;
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) bytes += block_bytes(config, pool);
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    int64_t needed = 1;
    for (const GroupConfig& group : config.groups) {
      if (group.pool != pool || group.rides_on) continue;
      const int64_t reach = int64_t{group.window_tokens} + group.chunk_tokens + kStepTokens;
      const int64_t tokens = pool > 0 && group.kind == GroupKind::kWindow
                                 ? std::min<int64_t>(reach, config.max_model_len)
                                 : config.max_model_len;
      needed += is_paged(group) ? ceil_div<int64_t>(tokens, config.block_tokens) : 1;
      if (group.kind == GroupKind::kSsm) needed += config.draft_tokens;
    }
    // So that any page size leaves a 32-bit page index.
    const int64_t most = std::numeric_limits<int32_t>::max() / config.block_tokens;
    config.pools[pool].num_blocks = std::min(std::max(needed, kDefaultCacheBytes / bytes), most);
  }
}

}  // namespace

int64_t block_bytes(const Config& config, int32_t pool) {
  const std::vector<int64_t>& strides = config.pools[pool].stride_bytes;
  std::vector<int64_t> bytes(strides.size());
  for (const GroupConfig& group : config.groups) {
    if (group.pool != pool) continue;
    bytes[group.tensor] = std::max(bytes[group.tensor], group.layers * strides[group.tensor]);
  }
  return std::reduce(bytes.begin(), bytes.end());
}

Config lay_out(const Model& model, const Flags& flags) {
  Config config{.block_tokens = choose_block_tokens(model, flags),
                .max_model_len = model.max_model_len,
                .max_requests = flags.max_num_seqs.value_or(kDefaultRequests),
                .draft_tokens = flags.num_speculative_tokens.value_or(0)};
  const int32_t most_layers = layers_per_group(model);
  std::vector<GroupConfig> kinds = model.attention;
  kinds.insert(kinds.end(), model.drafter.begin(), model.drafter.end());
  for (GroupConfig kind : kinds) {
    const bool is_first = config.groups.empty();
    if (kind.kind == GroupKind::kCompressed && !is_first) {
      kind.rides_on = 0;
      kind.tensor = config.group_count();
    } else {
      kind.pool = pool_for(config, kind);
    }
    const bool has_indexer = is_first && model.index.layers > 0;
    add_groups(config, kind, has_indexer ? kind.layers : most_layers);
    if (has_indexer) add_indexer(config, model.index, flags);
  }
  add_groups(config, model.state, most_layers);

  for (GroupConfig& group : config.groups) {
    if (!is_paged(group)) continue;
    group.page_tokens = group.page_tokens > 0 ? std::gcd(group.page_tokens, config.block_tokens)
                                              : choose_page_tokens(model, config.block_tokens);
  }
  properties::set_dense_strides(config);
  size_pools(config);
  return config;
}

}  // namespace kvproof::cli
