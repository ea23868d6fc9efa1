#include "properties/histories/presets.h"

#include <algorithm>
#include <numeric>

#include "model/addresses.h"

namespace kvproof::properties {
namespace {

Config assemble(Config config, std::vector<GroupConfig> groups) {
  config.groups = std::move(groups);
  set_dense_strides(config);
  return config;
}

Config tiny(int32_t num_blocks, std::vector<GroupConfig> groups) {
  return assemble(
      {.block_tokens = 4, .max_model_len = 30, .max_requests = 4, .pools = {{num_blocks}}},
      std::move(groups));
}

GroupConfig full() {
  return {.name = "attention", .page_tokens = 2, .kv_heads = 2, .head_bytes = 8};
}

GroupConfig window(int32_t sink_tokens) {
  GroupConfig group = full();
  group.name = "window";
  group.kind = GroupKind::kWindow;
  group.window_tokens = 6;
  group.sink_tokens = sink_tokens;
  return group;
}

GroupConfig pooled(int32_t entry_tokens, std::optional<int32_t> ring) {
  return {.name = "index",
          .kind = GroupKind::kPooled,
          .page_tokens = 2,
          .entry_tokens = entry_tokens,
          .ring = ring};
}

GroupConfig ring(int32_t tokens) {
  return {.name = "tail", .kind = GroupKind::kRing, .ring_tokens = tokens};
}

GroupConfig ssm() { return {.name = "state", .kind = GroupKind::kSsm, .state_bytes = 48}; }

// Every kind of group, and every feature that a config switches on.
Config everything() {
  GroupConfig index = pooled(2, 3);
  index.tensor = 1;
  index.rides_on = 0;
  return assemble({.block_tokens = 8,
                   .max_model_len = 44,
                   .max_requests = 4,
                   .draft_tokens = 2,
                   .pools = {{.num_blocks = 32, .host_blocks = 16}},
                   .partial_reuse = true,
                   .kv_events = true,
                   .ranks = 2,
                   .interleave_tokens = 2},
                  {full(), window(1), index, ring(3), ssm()});
}

// As vLLM lays it out at TP8 with a bf16 cache. States overlay the latents, and rings the entries.
Config glm() {
  std::vector<GroupConfig> groups = {
      {.name = "mla", .layers = 11, .page_tokens = 128, .latent_bytes = 1024},
      {.name = "index",
       .kind = GroupKind::kPooled,
       .layers = 11,
       .tensor = 1,
       .page_tokens = 128,
       .entry_tokens = 4,
       .rides_on = 0,
       .ring = 2},
      {.name = "tail", .kind = GroupKind::kRing, .layers = 11, .tensor = 1, .ring_tokens = 4}};
  for (const int32_t layers : {9, 9, 8, 8}) {
    groups.push_back({.name = "kda" + std::to_string(groups.size() - 3),
                      .kind = GroupKind::kSsm,
                      .layers = layers,
                      .state_bytes = 542'720});
  }
  return assemble({.block_tokens = 640,
                   .max_model_len = 262'144,
                   .max_requests = 256,
                   .pools = {{.num_blocks = 18'356, .first_block = 1}}},
                  std::move(groups));
}

struct Preset {
  const char* name;
  Config (*make)();
};

constexpr Preset kPresets[] = {
    {"tiny-full", [] { return tiny(8, {full()}); }},
    {"tiny-window", [] { return tiny(8, {window(1)}); }},
    {"tiny-pooled", [] { return tiny(8, {pooled(1, {})}); }},
    {"tiny-ring", [] { return tiny(10, {pooled(2, 1), ring(3)}); }},
    {"tiny-ssm", [] { return tiny(5, {ssm()}); }},
    {"hybrid", [] { return tiny(16, {full(), window(0), ssm()}); }},
    {"everything", everything},
    {"glm-5.3-flash", glm},
};

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

std::optional<Config> find_preset(std::string_view name) {
  const auto* found = std::ranges::find(kPresets, name, &Preset::name);
  return found == std::end(kPresets) ? std::nullopt : std::optional(found->make());
}

int64_t stride_step_bytes(const Config& config, int32_t pool, int32_t tensor) {
  int64_t pages = 1;
  for (const GroupConfig& group : config.groups) {
    if (group.pool != pool || group.tensor != tensor || !is_paged(group)) continue;
    pages = std::lcm<int64_t>(pages, config.rank_tokens() / group.page_tokens);
  }
  return 4 * pages;
}

void set_dense_strides(Config& config) {
  for (PoolConfig& pool : config.pools) pool.stride_bytes = {4};
  for (const GroupConfig& group : config.groups) {
    std::vector<int64_t>& strides = config.pools[group.pool].stride_bytes;
    if (std::ssize(strides) <= group.tensor) strides.resize(group.tensor + 1, 4);
    const int64_t pages = is_paged(group) ? config.rank_tokens() / group.page_tokens : 1;
    const int64_t bytes = pages * model::page_bytes(group);
    const int64_t step = stride_step_bytes(config, group.pool, group.tensor);
    strides[group.tensor] = std::max(strides[group.tensor], (bytes + step - 1) / step * step);
  }
}

}  // namespace kvproof::properties
