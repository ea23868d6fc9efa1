#include "properties/histories/geometry.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <string>

#include "properties/histories/presets.h"

namespace kvproof::properties {
namespace {

constexpr int32_t kUsualOperations = 200;
constexpr int32_t kFewOperations = 30;
// What keeps one long history to a few seconds.
constexpr int64_t kLongHistoryBytes = int64_t{384} << 20U;
constexpr int32_t kLongHistoryOrdinals = 8192;

int32_t random_divisor(Dice& dice, int32_t number) {
  std::vector<int32_t> divisors;
  for (int32_t divisor = 1; divisor <= number; ++divisor) {
    if (number % divisor == 0) divisors.push_back(divisor);
  }
  return dice.one_of(divisors);
}

GroupConfig& add_group(Config& config, GroupKind kind) {
  const std::string name = name_of(kind) + std::to_string(config.groups.size());
  return config.groups.emplace_back(GroupConfig{.name = name, .kind = kind});
}

void add_attention(Dice& dice, Config& config, GroupKind kind) {
  GroupConfig& group = add_group(config, kind);
  group.page_tokens = random_divisor(dice, config.rank_tokens());
  if (dice.percent(35)) {
    group.latent_bytes = dice.one_of({4, 16, 48});
    group.rope_bytes = dice.one_of({0, 4, 16});
  } else {
    group.kv_heads = dice.between(1, 3);
    group.head_bytes = dice.one_of({4, 12, 16, 32});
    group.heads_first = dice.percent(40);
  }
  if (kind != GroupKind::kWindow) return;
  group.window_tokens = dice.between(2, dice.one_of({1, 2, 2, 3}) * config.block_tokens + 1);
  group.sink_tokens = dice.percent(60) ? 0 : dice.between(1, config.block_tokens + 1);
}

void add_pooled(Dice& dice, Config& config) {
  const auto host = std::ranges::find(config.groups, GroupKind::kFull, &GroupConfig::kind);
  const auto host_index = static_cast<int32_t>(host - config.groups.begin());
  const bool rides = host != config.groups.end() && dice.percent(65);
  GroupConfig& group = add_group(config, GroupKind::kPooled);
  const int32_t tokens = config.rank_tokens();
  const bool tiled = tokens % 16 == 0 && dice.percent(70);
  const int32_t tile = tiled ? 16 : 1;
  group.entry_tokens = random_divisor(
      dice, std::gcd(tokens / tile, config.ranks > 1 ? config.interleave_tokens : 0));
  const int32_t least_page = group.entry_tokens * tile;
  group.page_tokens = least_page * random_divisor(dice, tokens / least_page);
  group.page_layout = tiled ? PageLayout::kTiled : PageLayout::kLinear;
  group.fp8_format = dice.one_of({Fp8Format::kE4m3fn, Fp8Format::kE4m3fnuz});
  if (rides) group.rides_on = host_index;
  if (group.entry_tokens == 1) return;
  group.ring = config.group_count();
  const int32_t least_ring = group.entry_tokens + config.draft_tokens - 1;
  add_group(config, GroupKind::kRing).ring_tokens = least_ring + dice.one_of({0, 0, 1, 1, 2, 5});
}

void add_compressed(Dice& dice, Config& config) {
  const auto host = std::ranges::find_if(config.groups, [](const GroupConfig& group) {
    return group.kind == GroupKind::kFull || group.kind == GroupKind::kCompressed;
  });
  const auto host_index = static_cast<int32_t>(host - config.groups.begin());
  const bool rides = host != config.groups.end() && dice.percent(50);
  GroupConfig& group = add_group(config, GroupKind::kCompressed);
  const int32_t tokens = config.rank_tokens();
  const int32_t most = config.ranks > 1 ? config.interleave_tokens : tokens;
  group.entry_tokens = std::max(random_divisor(dice, most), random_divisor(dice, most));
  group.page_tokens = group.entry_tokens * random_divisor(dice, tokens / group.entry_tokens);
  group.latent_bytes = dice.one_of({4, 16, 36});
  group.rope_bytes = dice.one_of({0, 0, 4, 16});
  if (rides) group.rides_on = host_index;
}

// Gives the groups so far packed heads and chunks, and adds chunked or compressed ones.
void vary_groups(Dice& dice, Config& config) {
  const int32_t drawn = config.group_count();
  const bool adds_chunks = dice.percent(50);
  if (adds_chunks) add_attention(dice, config, GroupKind::kWindow);
  for (int32_t index = 0; index < config.group_count(); ++index) {
    GroupConfig& group = config.groups[index];
    if (group.kv_heads > 0) {
      group.head_bytes += dice.one_of({0, 0, 1, 2});
      group.value_bytes = dice.one_of({0, 0, 4, 7, 16, 48});
      group.scale_bytes = dice.one_of({0, 1, 2, 4, 8, 16});
    }
    // Group 0 stays as it is, since one group must have no chunks.
    if (group.kind != GroupKind::kWindow || index == 0 || (index < drawn && dice.percent(50)))
      continue;
    const int32_t whole_blocks = dice.between(1, 3) * config.block_tokens;
    group.chunk_tokens = dice.percent(60) ? std::max(whole_blocks, 2) : group.window_tokens;
    group.window_tokens = 0;
  }
  for (int32_t count = dice.between(0, 1) + (adds_chunks ? 0 : 1); count > 0; --count) {
    add_compressed(dice, config);
  }
}

// A pool for each group as in TensorRT-LLM, one for all as in vLLM, or something between.
void assign_pools(Dice& dice, Config& config) {
  const int32_t sharing = dice.one_of({0, 50, 100});
  for (int32_t index = 0; index < config.group_count(); ++index) {
    GroupConfig& group = config.groups[index];
    if (group.rides_on) {
      group.pool = config.groups[*group.rides_on].pool;
      group.tensor = 2 + index;
    } else if (!config.pools.empty() && dice.percent(sharing)) {
      group.pool = dice.between(0, config.pool_count() - 1);
      group.tensor = dice.percent(75) ? 0 : 1;
    } else {
      group.pool = config.pool_count();
      config.pools.emplace_back();
    }
  }
  // Numbers each pool's tensors without gaps.
  std::vector<std::vector<int32_t>> tensors(config.pools.size());
  for (GroupConfig& group : config.groups) {
    std::vector<int32_t>& known = tensors[group.pool];
    if (std::ranges::count(known, group.tensor) == 0) known.push_back(group.tensor);
    group.tensor = static_cast<int32_t>(std::ranges::find(known, group.tensor) - known.begin());
  }
  set_dense_strides(config);
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    std::vector<int64_t>& strides = config.pools[pool].stride_bytes;
    for (int32_t tensor = 0; tensor < std::ssize(strides); ++tensor) {
      strides[tensor] += stride_step_bytes(config, pool, tensor) * dice.one_of({0, 0, 1, 4, 9});
    }
  }
}

// What a pool needs so that each of its lists has `list_blocks`, and each ring or state
// `live_blocks`.
int32_t blocks_for(const Config& config, int32_t pool, int32_t list_blocks, int32_t live_blocks) {
  int32_t blocks = 0;
  for (const GroupConfig& group : config.groups) {
    if (group.pool != pool || group.rides_on) continue;
    const int32_t drafts = group.kind == GroupKind::kSsm ? config.draft_tokens : 0;
    blocks += is_paged(group) ? list_blocks : live_blocks * (1 + drafts);
  }
  return std::max(blocks, 1);
}

int32_t few_blocks(Dice& dice, const Config& config, int32_t pool) {
  const int32_t list_blocks = dice.between(2, 9);
  const int32_t blocks = blocks_for(config, pool, list_blocks, dice.between(2, 5));
  return blocks > 1 && dice.percent(10) ? blocks - 1 : blocks;
}

// Overflow never happens at low ids, so some pools straddle a power of two or end at the last id.
void place_pool(Dice& dice, Config& config, int32_t index, int32_t blocks) {
  PoolConfig& pool = config.pools[index];
  const int64_t stride = dice.one_of(pool.stride_bytes);
  const int64_t highest = std::numeric_limits<int32_t>::max() / config.rank_tokens();
  int64_t most = std::numeric_limits<int32_t>::max() - pool.host_blocks;
  for (const GroupConfig& group : config.groups) {
    if (group.pool == index && is_paged(group)) most = std::min(most, highest * group.page_tokens);
  }
  const int64_t first = dice.percent(70)
                            ? dice.between(0, 1)
                            : dice.one_of<int64_t>({(int64_t{1} << 31) / stride - 1,
                                                    (int64_t{1} << 32) / stride - 1, most});
  pool.first_block = static_cast<int32_t>(std::min(first, most - blocks));
  pool.num_blocks = pool.first_block + blocks;
}

Config long_config(Dice& dice) {
  Config config{.block_tokens = dice.one_of({1024, 2560, 4096}), .max_requests = 2};
  config.max_model_len = dice.between(66'000, 140'000);
  for (const GroupKind kind : {GroupKind::kFull, GroupKind::kWindow}) {
    if (kind == GroupKind::kWindow && dice.percent(50)) continue;
    GroupConfig& group = add_group(config, kind);
    group.page_tokens = dice.one_of({16, 256, 512});
    group.latent_bytes = 4;
    if (kind == GroupKind::kWindow) group.window_tokens = dice.between(2, 10'000);
  }
  assign_pools(dice, config);
  const int32_t ordinals = config.max_model_len / config.block_tokens + 4;
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    place_pool(dice, config, pool, blocks_for(config, pool, ordinals, 0));
  }
  return config;
}

int64_t bytes_per_block(const PoolConfig& pool) {
  int64_t bytes = 0;
  for (const int64_t stride : pool.stride_bytes) bytes += stride;
  return bytes;
}

// Without pools.
Config random_groups(Dice& dice, Features features) {
  Config config{.block_tokens = dice.one_of({1, 2, 2, 2, 3, 4, 4, 4, 6, 8, 16, 32}),
                .partial_reuse = features[kPartialReuse],
                .kv_events = features[kEvents]};
  if (features[kDrafts]) config.draft_tokens = dice.one_of({1, 1, 2, 3, 5});
  if (features[kContextParallel]) {
    config.block_tokens = dice.one_of({1, 2, 2, 2, 3, 4, 4, 16});
    config.interleave_tokens = random_divisor(dice, config.block_tokens);
    config.ranks = dice.one_of({2, 2, 2, 3, 4});
    config.block_tokens *= config.ranks;
  }
  config.max_model_len = dice.between(3 * config.block_tokens, 10 * config.block_tokens);
  config.max_requests = dice.between(1, 6);
  const auto any_kind = [&] {
    return dice.one_of({GroupKind::kFull, GroupKind::kWindow, GroupKind::kPooled, GroupKind::kSsm});
  };
  // Code that stops at the first group of a kind shows only where there are several.
  const std::optional<GroupKind> only = dice.percent(25) ? std::optional(any_kind()) : std::nullopt;
  const int32_t groups = only ? dice.between(2, 3) : dice.one_of({1, 1, 2, 2, 2, 3, 3, 4});
  for (int32_t count = 0; count < groups; ++count) {
    const GroupKind kind = only ? *only : any_kind();
    if (kind == GroupKind::kPooled) {
      add_pooled(dice, config);
    } else if (kind == GroupKind::kSsm) {
      add_group(config, kind).state_bytes = dice.one_of({4, 20, 64, 272});
    } else {
      add_attention(dice, config, kind);
    }
  }
  return config;
}

Config with_tiny_pools(Dice& dice, Config config, Features features) {
  assign_pools(dice, config);
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    const int32_t blocks = few_blocks(dice, config, pool);
    if (features[kHostTier] && dice.percent(90))
      config.pools[pool].host_blocks = dice.between(1, dice.percent(85) ? blocks : 2 * blocks);
    place_pool(dice, config, pool, blocks);
  }
  return config;
}

Geometry tiny_geometry(Dice& dice, const Config& config, Features features) {
  return {config, config.block_tokens * dice.between(1, 4), kUsualOperations, features};
}

// Now and then a long context or a real deployment. They are too rare to give any up.
std::optional<Geometry> rare_geometry(Dice& dice, Features features) {
  const int32_t draw = dice.between(0, 255);
  if (draw == 0) {
    const Config config = long_config(dice);
    return Geometry{config, config.max_model_len, kFewOperations, features};
  }
  if (draw != 1) return {};
  Config config = find_preset("glm-5.3-flash").value_or(Config{});
  config.max_model_len = 8 * config.block_tokens;
  return narrowed_geometry(dice, config, features);
}

}  // namespace

Features random_features(Dice& dice) {
  const int32_t chance = dice.one_of({0, 25, 25, 50, 50, 100});
  Features features;
  for (size_t at = 0; at < kFeatureCount; ++at) features[at] = dice.percent(chance);
  return features;
}

Config random_tiny_config(Dice& dice, Features features) {
  return with_tiny_pools(dice, random_groups(dice, features), features);
}

Geometry random_varied_geometry(Dice& dice, Features features) {
  if (const std::optional<Geometry> rare = rare_geometry(dice, features)) return *rare;
  Config config = random_groups(dice, features);
  // The new groups take the place of others, so that a history costs no more.
  const GroupConfig first = config.groups[0];
  config.groups.resize(first.ring ? 2 : 1);
  if (!first.ring && dice.percent(20)) {
    config.groups.clear();
    add_compressed(dice, config);
  }
  if (dice.percent(30))
    add_attention(dice, config, dice.one_of({GroupKind::kFull, GroupKind::kWindow}));
  vary_groups(dice, config);
  return tiny_geometry(dice, with_tiny_pools(dice, config, features), features);
}

Geometry random_geometry(Dice& dice, Features features) {
  if (const std::optional<Geometry> rare = rare_geometry(dice, features)) return *rare;
  return tiny_geometry(dice, random_tiny_config(dice, features), features);
}

Geometry narrowed_geometry(Dice& dice, const Config& config, Features features) {
  Geometry geometry{config, config.block_tokens * dice.between(1, 3), kUsualOperations, features};
  geometry.config.max_requests = std::min(config.max_requests, dice.between(2, 6));
  // Now and then there is room for one request to reach the limit, within those bounds.
  const bool is_long = dice.between(0, 31) == 0;
  const int32_t ordinals =
      std::min(config.max_model_len / config.block_tokens, kLongHistoryOrdinals) + 2;
  if (is_long)
    geometry.reach_tokens = std::min(config.max_model_len, ordinals * config.block_tokens);
  for (int32_t index = 0; index < config.pool_count(); ++index) {
    PoolConfig& pool = geometry.config.pools[index];
    int64_t blocks = few_blocks(dice, config, index);
    if (is_long) {
      const int64_t affordable = kLongHistoryBytes / config.pool_count() / bytes_per_block(pool);
      blocks =
          std::max(blocks, std::min<int64_t>(blocks_for(config, index, ordinals, 2), affordable));
    }
    if (pool.host_blocks > 0)
      pool.host_blocks = std::min(pool.host_blocks, few_blocks(dice, config, index));
    const auto spare =
        static_cast<int32_t>(std::max<int64_t>(pool.num_blocks - pool.first_block - blocks, 0));
    dice.percent(50) ? pool.first_block += spare : pool.num_blocks -= spare;
    if (blocks * bytes_per_block(pool) > (1 << 20)) geometry.most_operations = 2 * kFewOperations;
  }
  if (is_long && ordinals > 64) geometry.most_operations = kFewOperations;
  return geometry;
}

}  // namespace kvproof::properties
