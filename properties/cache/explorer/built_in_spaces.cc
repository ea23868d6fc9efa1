#include "properties/cache/explorer/built_in_spaces.h"

#include <algorithm>

#include "model/blocks.h"
#include "properties/histories/presets.h"

namespace kvproof::explorer {
namespace {

struct Size {
  int32_t requests = 0;
  int32_t block_tokens = 0;  // Raised to what entries and ranks need.
  int32_t max_model_len = 0;
  int32_t blocks = 0;  // Of each pool. With 0, just enough.
};

// Room for one request of full length, everyone's rings and states, and one snapshot.
void set_tight_pools(Config& config) {
  for (PoolConfig& pool : config.pools) pool.num_blocks = 0;
  const auto add = [&](int32_t group, int32_t blocks) {
    config.pools[model::pool_of(config, group)].num_blocks += blocks;
  };
  for (const int32_t group : model::groups_with_block_lists(config)) {
    add(group, model::last_ordinal(config, config.max_model_len).value + 1);
  }
  for (const model::Place place : model::live_places(config)) add(place.group, config.max_requests);
  for (const int32_t group : model::groups_of_kind(config, GroupKind::kSsm)) add(group, 1);
  for (PoolConfig& pool : config.pools) pool.num_blocks = std::max(pool.num_blocks, 1);
}

Config miniature(Config config, Size size) {
  constexpr int32_t kWordBytes = 4;
  const auto cap = [](int32_t& value, int32_t most) { value = std::min(value, most); };
  cap(config.draft_tokens, 1);
  cap(config.ranks, 2);
  // Two states show that snapshots are all or none. Each further one multiplies the evictions.
  while (config.groups.back().kind == GroupKind::kSsm &&
         model::groups_of_kind(config, GroupKind::kSsm).size() > 2) {
    config.groups.pop_back();
  }
  int32_t entry_tokens = 1;
  for (GroupConfig& group : config.groups) {
    group.layers = 1;
    group.page_layout = PageLayout::kLinear;
    cap(group.entry_tokens, 2);
    cap(group.page_tokens, std::max(group.entry_tokens, 1));
    cap(group.window_tokens, 2);
    cap(group.chunk_tokens, 2);
    cap(group.sink_tokens, 1);
    cap(group.ring_tokens, 1 + config.draft_tokens);
    cap(group.kv_heads, 1);
    for (int32_t* bytes : {&group.head_bytes, &group.latent_bytes, &group.rope_bytes,
                           &group.state_bytes, &group.value_bytes, &group.scale_bytes}) {
      cap(*bytes, 2 * kWordBytes);
    }
    entry_tokens = std::max(entry_tokens, group.entry_tokens);
  }
  config.interleave_tokens = config.ranks == 1 ? 1 : 2;
  config.block_tokens =
      std::max({size.block_tokens, entry_tokens, config.ranks * config.interleave_tokens});
  config.max_model_len = size.max_model_len;
  config.max_requests = size.requests;
  set_tight_pools(config);
  for (PoolConfig& pool : config.pools) {
    pool.first_block = 0;
    cap(pool.host_blocks, 1);
    if (size.blocks > 0) pool.num_blocks = size.blocks;
  }
  properties::set_dense_strides(config);
  return config;
}

Config preset(const char* name) { return properties::find_preset(name).value(); }

Config with(Config config, int32_t Config::* field, int32_t value) {
  config.*field = value;
  return config;
}

Config with_host_tier(Config config) {
  config.pools[0].host_blocks = 1;
  return config;
}

}  // namespace

std::vector<Space> default_spaces() {
  const Config full = preset("tiny-full");
  const Config sinks = preset("tiny-window");
  const Config pooled = preset("tiny-pooled");
  const Config ring = preset("tiny-ring");
  const Config ssm = preset("tiny-ssm");
  Config window = sinks;
  window.groups[0].sink_tokens = 0;
  Config partial = full;
  partial.partial_reuse = true;
  Config chunks = full;
  chunks.groups.push_back({.name = "chunks",
                           .kind = GroupKind::kWindow,
                           .page_tokens = 1,
                           .kv_heads = 1,
                           .head_bytes = 5,
                           .chunk_tokens = 2,
                           .scale_bytes = 1});
  Config compressed = partial;
  compressed.groups = {{.name = "compressed",
                        .kind = GroupKind::kCompressed,
                        .page_tokens = 2,
                        .latent_bytes = 4,
                        .entry_tokens = 2}};
  // Sizes are {requests, block_tokens, max_model_len, blocks}.
  return {
      {"full", miniature(full, {2, 1, 2, 4})},
      {"crowded", miniature(full, {3, 1, 2, 2})},
      {"window", miniature(window, {2, 1, 3, 2})},
      {"window-drafts", miniature(with(window, &Config::draft_tokens, 1), {1, 1, 3, 3})},
      {"sinks", miniature(sinks, {1, 2, 6, 3})},
      {"pooled", miniature(with_host_tier(pooled), {1, 2, 4, 2})},
      {"ring", miniature(ring, {2, 2, 3, 4}), 2, {.forks = true}},
      {"ring-drafts", miniature(with(ring, &Config::draft_tokens, 1), {1, 2, 4, 3})},
      {"ssm", miniature(ssm, {2, 1, 2, 3})},
      {"ssm-drafts", miniature(with(ssm, &Config::draft_tokens, 1), {1, 1, 3, 3})},
      {"ssm-host", miniature(with_host_tier(ssm), {2, 1, 1, 2}), 1},
      {"hybrid", miniature(preset("hybrid"), {2, 1, 2, 7})},
      {"host", miniature(with_host_tier(full), {2, 1, 2, 2})},
      {"partial", miniature(partial, {2, 2, 2, 2})},
      {"overlap", miniature(full, {2, 1, 2, 3}), 1, {.overlap = true}},
      {"policy", miniature(full, {1, 1, 2, 3}), 2, {.injected_failure = true, .priorities = true}},
      {"ranks", miniature(with(full, &Config::ranks, 2), {1, 4, 5, 2})},
      {"chunks", miniature(chunks, {1, 1, 3, 5})},
      {"compressed", miniature(compressed, {1, 4, 5, 2}), 1},
  };
}

std::vector<Space> scaled_down(const std::string& name, const Config& layout) {
  // Copies of partial blocks make a tree of every prefix, so there the tokens are all alike.
  const int32_t token_values = layout.partial_reuse ? 1 : 2;
  return {{name + "/long", miniature(layout, {1, 2, 5}), token_values},
          {name + "/shared", miniature(layout, {2, 1, 2}), token_values}};
}

}  // namespace kvproof::explorer
