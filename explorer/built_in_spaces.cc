#include "explorer/built_in_spaces.h"

#include <algorithm>

#include "model/blocks.h"
#include "properties/presets.h"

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
  int32_t entry_tokens = 1;
  for (GroupConfig& group : config.groups) {
    group.layers = 1;
    group.page_layout = PageLayout::kLinear;
    cap(group.entry_tokens, 2);
    cap(group.page_tokens, std::max(group.entry_tokens, 1));
    cap(group.window_tokens, 2);
    cap(group.sink_tokens, 1);
    cap(group.ring_tokens, 1 + config.draft_tokens);
    cap(group.kv_heads, 1);
    for (int32_t* bytes :
         {&group.head_bytes, &group.latent_bytes, &group.rope_bytes, &group.state_bytes}) {
      cap(*bytes, 2 * kWordBytes);
    }
    entry_tokens = std::max(entry_tokens, group.entry_tokens);
  }
  config.interleave_tokens = config.ranks == 1 ? 1 : entry_tokens;
  config.block_tokens = std::max(size.block_tokens, config.ranks * entry_tokens);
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

}  // namespace

std::vector<Space> default_spaces() {
  const Config full = preset("tiny-full");
  Config hosted = full;
  hosted.pools[0].host_blocks = 1;
  Config partial = full;
  partial.partial_reuse = true;
  // Sizes are {requests, block_tokens, max_model_len, blocks}.
  return {
      {"full", miniature(full, {2, 1, 2, 3})},
      {"window", miniature(preset("tiny-window"), {2, 1, 3, 3})},
      {"ssm", miniature(preset("tiny-ssm"), {2, 1, 2, 3})},
      {"host", miniature(hosted, {2, 1, 2, 2})},
      {"partial", miniature(partial, {2, 2, 2, 3})},
  };
}

std::vector<Space> scaled_down(const std::string& name, const Config& layout) {
  return {{name + "/long", miniature(layout, {1, 2, 5})},
          {name + "/shared", miniature(layout, {2, 1, 2})}};
}

}  // namespace kvproof::explorer
