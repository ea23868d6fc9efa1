#include "properties/histories/config_file.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace kvproof::properties {
namespace {

using files::check_version;
using files::Field;
using files::kFormatVersion;
using files::Object;
using nlohmann::ordered_json;

// In the order of the enums.
const std::vector<std::string> kKinds = {"full", "window", "pooled", "ring", "ssm", "compressed"};
const std::vector<std::string> kFormats = {"e4m3fn", "e4m3fnuz"};
const std::vector<std::string> kLayouts = {"linear", "tiled"};

struct Number {
  const char* key;
  int32_t GroupConfig::* member;
  bool required;
};

// The numbers that a kind of group has.
std::vector<Number> numbers_of(GroupKind kind) {
  using G = GroupConfig;
  std::vector<Number> numbers = {
      {"layers", &G::layers}, {"pool", &G::pool}, {"tensor", &G::tensor}};
  const auto add = [&](std::initializer_list<Number> more) { numbers.insert(numbers.end(), more); };
  if (kind == GroupKind::kFull || kind == GroupKind::kWindow) {
    add({{"page_tokens", &G::page_tokens},
         {"kv_heads", &G::kv_heads},
         {"head_bytes", &G::head_bytes},
         {"value_bytes", &G::value_bytes},
         {"scale_bytes", &G::scale_bytes},
         {"latent_bytes", &G::latent_bytes},
         {"rope_bytes", &G::rope_bytes}});
  }
  if (kind == GroupKind::kWindow) {
    add({{"chunk_tokens", &G::chunk_tokens},
         {"window_tokens", &G::window_tokens, true},
         {"sink_tokens", &G::sink_tokens}});
  }
  if (has_entries(kind))
    add({{"page_tokens", &G::page_tokens}, {"entry_tokens", &G::entry_tokens, true}});
  if (kind == GroupKind::kCompressed)
    add({{"latent_bytes", &G::latent_bytes, true}, {"rope_bytes", &G::rope_bytes}});
  if (kind == GroupKind::kRing) add({{"ring_tokens", &G::ring_tokens, true}});
  if (kind == GroupKind::kSsm) add({{"state_bytes", &G::state_bytes, true}});
  return numbers;
}

std::vector<Field> at_most(int32_t count, const Field& list) {
  std::vector<Field> items = list.items();
  if (std::ssize(items) > count) list.fail(absl::StrCat("has more than ", count, " items"));
  return items;
}

PoolConfig read_pool(const Field& field) {
  Object fields(field);
  PoolConfig pool{.num_blocks = fields.get("num_blocks").int32()};
  if (const auto first = fields.find("first_block")) pool.first_block = first->int32();
  if (const auto host = fields.find("host_blocks")) pool.host_blocks = host->int32();
  const Field strides = fields.get("stride_bytes");
  for (const Field& stride :
       strides.is_list() ? at_most(kMaxGroups, strides) : std::vector{strides}) {
    pool.stride_bytes.push_back(stride.integer(0, kMaxStrideBytes));
  }
  fields.finish();
  return pool;
}

GroupConfig read_group(const Field& field, int32_t rank_tokens,
                       const std::vector<std::string>& names) {
  Object fields(field);
  GroupConfig group{.name = fields.get("name").text(),
                    .kind = static_cast<GroupKind>(fields.get("kind").choice(kKinds))};
  if (is_paged(group)) group.page_tokens = rank_tokens;
  for (const auto& [key, member, required] : numbers_of(group.kind)) {
    // A chunk, which is read first, takes the place of a window.
    if (const auto number =
            required && group.chunk_tokens == 0 ? fields.get(key) : fields.find(key))
      group.*member = number->int32();
  }
  if (group.kind == GroupKind::kPooled) {
    if (const auto format = fields.find("fp8_format"))
      group.fp8_format = static_cast<Fp8Format>(format->choice(kFormats));
    if (const auto layout = fields.find("page_layout"))
      group.page_layout = static_cast<PageLayout>(layout->choice(kLayouts));
    if (const auto ring = fields.find("ring")) group.ring = ring->choice(names);
  }
  if (has_entries(group.kind)) {
    if (const auto host = fields.find("rides_on")) group.rides_on = host->choice(names);
  } else if (is_paged(group)) {
    if (const auto order = fields.find("heads_first")) group.heads_first = order->boolean();
  }
  fields.finish();
  return group;
}

ordered_json to_json(const Config& config, const GroupConfig& group) {
  ordered_json object = {{"name", group.name}, {"kind", name_of(group.kind)}};
  for (const auto& [key, member, required] : numbers_of(group.kind)) {
    if (group.*member != GroupConfig{}.*member) object[key] = group.*member;
  }
  if (group.heads_first) object["heads_first"] = true;
  if (group.kind == GroupKind::kPooled) {
    object["fp8_format"] = kFormats[static_cast<int>(group.fp8_format)];
    object["page_layout"] = kLayouts[static_cast<int>(group.page_layout)];
  }
  if (group.rides_on) object["rides_on"] = config.groups[*group.rides_on].name;
  if (group.ring) object["ring"] = config.groups[*group.ring].name;
  return object;
}

// Looks at the text, since such a file may have Infinity or NaN, which are not JSON.
bool is_from_hugging_face(std::string_view text) {
  const auto has = [&](std::string_view key) { return text.find(key) != std::string_view::npos; };
  return !has(R"("block_tokens")") &&
         (has(R"("model_type")") || has(R"("architectures")") || has(R"("num_hidden_layers")"));
}

}  // namespace

const std::vector<std::string>& fp8_format_names() { return kFormats; }

Config read_config(const Field& field) {
  Object fields(field);
  if (const auto version = fields.find("version")) check_version(*version);
  Config config{.block_tokens = fields.get("block_tokens").int32(),
                .max_model_len = fields.get("max_model_len").int32(),
                .max_requests = fields.get("max_requests").int32()};
  if (const auto drafts = fields.find("draft_tokens")) config.draft_tokens = drafts->int32();
  if (const auto deep = fields.find("deep_checks")) config.deep_checks = deep->boolean();
  if (const auto partial = fields.find("partial_reuse")) config.partial_reuse = partial->boolean();
  if (const auto events = fields.find("kv_events")) config.kv_events = events->boolean();
  if (const auto ranks = fields.find("ranks")) config.ranks = ranks->int32(1, kMaxRanks);
  if (const auto run = fields.find("interleave_tokens")) config.interleave_tokens = run->int32();
  for (const Field& pool : at_most(kMaxGroups, fields.get("pools")))
    config.pools.push_back(read_pool(pool));
  const std::vector<Field> groups = at_most(kMaxGroups, fields.get("groups"));
  std::vector<std::string> names(groups.size());
  std::ranges::transform(groups, names.begin(),
                         [](const Field& group) { return Object(group).get("name").text(); });
  for (const Field& group : groups)
    config.groups.push_back(read_group(group, config.rank_tokens(), names));
  fields.finish();
  const absl::Status status = validate(config);
  if (!status.ok()) field.fail_below(std::string(status.message()));
  return config;
}

Config read_config_file(const std::string& file) {
  const std::string text = files::read_text(file);
  if (is_from_hugging_face(text)) {
    throw files::InputError(
        file +
        ": this is a Hugging Face model's config, not kvproof's; give it to --model, or convert "
        "it with `kvproof layout --model FILE --as-config`");
  }
  Config config;
  files::read_json_text(file, text, [&](const Field& field) { config = read_config(field); });
  return config;
}

ordered_json to_json(const Config& config) {
  ordered_json object = {{"block_tokens", config.block_tokens},
                         {"max_model_len", config.max_model_len},
                         {"max_requests", config.max_requests}};
  if (config.draft_tokens != 0) object["draft_tokens"] = config.draft_tokens;
  if (config.deep_checks) object["deep_checks"] = true;
  if (config.partial_reuse) object["partial_reuse"] = true;
  if (config.kv_events) object["kv_events"] = true;
  if (config.ranks != 1) object["ranks"] = config.ranks;
  if (config.interleave_tokens != 1) object["interleave_tokens"] = config.interleave_tokens;
  for (const PoolConfig& pool : config.pools) {
    object["pools"].push_back({{"num_blocks", pool.num_blocks},
                               {"first_block", pool.first_block},
                               {"stride_bytes", pool.stride_bytes}});
    if (pool.host_blocks != 0) object["pools"].back()["host_blocks"] = pool.host_blocks;
  }
  for (const GroupConfig& group : config.groups) object["groups"].push_back(to_json(config, group));
  return object;
}

}  // namespace kvproof::properties
