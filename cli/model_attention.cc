#include "cli/model_attention.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <map>

#include "cli/model_dtypes.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;

// What `per_layer_config` says of the layers of a kind, which must be the same for all.
std::optional<Object> overrides(ModelKeys& model, const std::vector<Layer>& layers, Layer kind) {
  const std::optional<Field> all = model.find_set({"per_layer_config"});
  if (!all) return {};
  Object by_number(*all);
  std::optional<Object> first;
  std::map<std::pair<int32_t, int32_t>, int32_t> layers_by_sizes;
  for (const std::string& key : by_number.keys()) {
    size_t at = 0;
    if (!absl::SimpleAtoi(key, &at)) by_number.get(key).fail("is not the number of a layer");
    if (at >= layers.size() || layers[at] != kind) continue;
    Object layer(by_number.get(key));
    const auto given = [&](const char* name) {
      return layer.find(name) ? layer.get(name).int32(1) : 0;
    };
    ++layers_by_sizes[{given("head_dim"), given("num_key_value_heads")}];
    layer.finish();
    first = layer;
  }
  if (first && layers_by_sizes.begin()->second != count_layers(layers, kind))
    all->fail("kvproof cannot model layers of one kind that differ in size");
  return first;
}

double rotary_share(ModelKeys& model) {
  std::optional<Field> share = model.find("partial_rotary_factor");
  if (const auto rope = model.find_set({"rope_parameters"}); rope && !share)
    share = Object(*rope).find("partial_rotary_factor");
  return share ? share->number(0, 1) : 1;
}

void read_heads(ModelKeys& model, std::optional<Object> own, const std::string& dtype,
                GroupConfig& group) {
  const Field heads = model.get_set({"num_attention_heads", "n_head", "n_heads"});
  std::optional<Field> kv_heads =
      model.find_set({"n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num",
                      "num_attention_groups"});
  std::optional<Field> key_dim = model.find_set({"head_dim", "attention_head_dim", "kv_channels"});
  std::optional<Field> value_dim = model.find_set({"v_head_dim"});
  const auto prefer = [](std::optional<Field>& size, const std::optional<Field>& other) {
    if (other) size = other;
  };
  if (group.kind == GroupKind::kFull) {
    // Gemma 4's full layers have heads of their own. Keys and values are both stored regardless.
    const std::optional<Field> keys_are_values = model.find("attention_k_eq_v");
    prefer(key_dim, model.find_set({"global_head_dim"}));
    if (!keys_are_values || keys_are_values->boolean())
      prefer(kv_heads, model.find_set({"num_global_key_value_heads"}));
  } else {
    prefer(kv_heads, model.find_set({"swa_num_key_value_heads"}));
    prefer(key_dim, model.find_set({"swa_head_dim"}));
    prefer(value_dim, model.find_set({"swa_v_head_dim"}));
  }
  if (own) {
    prefer(key_dim, own->find("head_dim"));
    prefer(kv_heads, own->find("num_key_value_heads"));
  }
  const int64_t keys =
      key_dim ? key_dim->int32(1, kLargestSize)
              : model.size({"hidden_size", "n_embd", "d_model"}) / heads.int32(1, kLargestSize);
  if (keys == 0) heads.fail("is more than the hidden size, so a head would have no channels");
  HeadChannels channels{keys, value_dim ? value_dim->int32(1, kLargestSize) : keys, keys};
  if (dtype.starts_with("octave"))
    channels.rotary = static_cast<int64_t>(static_cast<double>(keys) * rotary_share(model));
  if (model.find("kv_lora_rank")) {  // The latent is expanded, and values are padded to keys.
    channels.keys = model.size({"qk_nope_head_dim"}) + model.size({"qk_rope_head_dim"});
    channels.values = channels.keys;
    kv_heads = heads;
  }
  const bool has_one =
      model.find_set({"multi_query"}) && !model.find_set({"new_decoder_architecture"});
  group.kv_heads = has_one ? 1 : model.share_or_copy(kv_heads.value_or(heads));
  set_head_bytes(group, dtype, channels);
}

// How many layers have each ratio. 0 stands for a layer with only its window.
std::map<int32_t, int32_t> read_ratios(ModelKeys& model) {
  const std::optional<Field> ratios = model.find("compress_ratios");
  const Field list = ratios ? *ratios : model.get("layer_types");
  const std::vector<Field> items = list.items();
  const int32_t count = model.get("num_hidden_layers").int32(1, kMostLayers);
  if (std::ssize(items) < count)
    list.fail(StrCat("names ", items.size(), " layers, which is not num_hidden_layers"));
  std::map<int32_t, int32_t> layers;
  for (int32_t at = 0; at < count; ++at) {
    const std::optional<Field> given =
        ratios ? items[at] : Object(model.get("compress_rates")).find(items[at].text());
    const int32_t ratio = given ? given->int32(0, kMaxEntryTokens) : 0;
    if (ratio > 1 && ratio != 4 && ratio != 128)
      given->fail("kvproof cannot model a ratio other than 4 and 128, as vLLM cannot");
    ++layers[ratio > 1 ? ratio : 0];
  }
  return layers;
}

// The inputs of the entries that are still open: a value and a score in fp32 for each channel.
// At a ratio of 4, entries overlap, so a token feeds two.
GroupConfig compressor_state(const GroupConfig& entries, int64_t channels) {
  const int32_t fed = entries.entry_tokens == 4 ? 2 : 1;
  return {.name = entries.name + "-state",
          .kind = GroupKind::kWindow,
          .layers = entries.layers,
          .page_tokens = fed == 2 ? 4 : 8,
          .latent_bytes = static_cast<int32_t>(channels * fed * 2 * sizeof(float)),
          .window_tokens = fed * entries.entry_tokens};
}

}  // namespace

bool caches_latents(ModelKeys& model) {
  return model.find("kv_lora_rank") && model.type() != "minicpm3";
}

GroupConfig read_attention(ModelKeys& model, const std::vector<Layer>& layers, Layer kind,
                           const std::string& dtype) {
  GroupConfig group{.name = caches_latents(model) ? "mla" : "attention",
                    .kind = kind == Layer::kFull ? GroupKind::kFull : GroupKind::kWindow,
                    .layers = count_layers(layers, kind)};
  if (group.layers == 0) return group;
  if (kind == Layer::kWindow) {
    const std::optional<int32_t> window = read_window(model);
    if (!window) model.field().fail_below("sliding_window: is missing or off, yet layers slide");
    group.name = "window";
    // Cohere's size does not count the query's own token.
    group.window_tokens = std::min(*window + (model.type() == "cohere2" ? 1 : 0), kMaxModelLen);
  } else if (kind == Layer::kChunk) {
    group.name = "chunked";
    group.chunk_tokens = model.get("attention_chunk_size").int32(2, kMaxModelLen);
  }
  model.share(model.get_set({"num_attention_heads", "n_head", "n_heads"}));
  if (!caches_latents(model)) {
    read_heads(model, overrides(model, layers, kind), dtype, group);
    return group;
  }
  if (const auto own = model.find_set({"per_layer_config"}))
    own->fail("kvproof cannot model this with MLA");
  const int64_t latent = model.size({"kv_lora_rank"});
  const int64_t rotary = model.get("qk_rope_head_dim").int32(0, kLargestSize);
  // Hopper's kernel for sparse attention has only its own 8-bit format.
  const bool is_packed =
      dtype == "fp8" && model.find("index_topk") && latent == 512 && rotary == 64;
  set_latent_bytes(group, is_packed ? "fp8_ds_mla" : dtype, latent, rotary);
  if (group.latent_bytes == 0)
    model.get("kv_lora_rank").fail(StrCat("a latent would have 0 bytes in ", dtype));
  return group;
}

GroupConfig read_indexer(ModelKeys& model, int32_t layers) {
  GroupConfig group{
      .name = "index", .kind = GroupKind::kPooled, .layers = layers, .entry_tokens = 1};
  if (layers == 0) return group;
  if (model.size({"index_head_dim"}) != kEntryChannels)
    model.get("index_head_dim").fail(StrCat("kvproof models only ", kEntryChannels));
  if (const auto pool = model.find("index_kpool"))
    group.entry_tokens = pool->int32(1, kMaxEntryTokens);
  return group;
}

bool has_compressed_attention(ModelKeys& model) {
  return model.find_set({"compress_ratios", "compress_rates"}).has_value();
}

std::vector<GroupConfig> read_compressed_attention(ModelKeys& model, int32_t draft_layers,
                                                   const std::string& dtype) {
  if (dtype != "auto" && dtype != "fp8" && dtype != "fp8_ds_mla") {
    throw InputError(
        StrCat("--kv-cache-dtype: compressed attention is kept in fp8_ds_mla, not in ", dtype));
  }
  model.share(model.get("num_attention_heads"));
  const int64_t channels = model.size({"head_dim"});
  // vLLM has one format: 448 channels in fp8 with 8 bytes of scales, and 64 in 16 bits.
  const GroupConfig latents{.latent_bytes = 448 + 8, .rope_bytes = 64 * kActivationBytes};
  GroupConfig window = latents;
  window.name = "window";
  window.kind = GroupKind::kWindow;
  window.layers = draft_layers;
  window.page_tokens = 64;
  window.window_tokens = model.get("sliding_window").int32(2, kMaxModelLen);
  std::vector<GroupConfig> groups;
  std::vector<GroupConfig> states;
  for (const auto& [ratio, layers] : read_ratios(model)) {
    window.layers += layers;
    if (ratio == 0) continue;
    GroupConfig entries = latents;
    entries.name = StrCat("c", ratio);
    entries.kind = GroupKind::kCompressed;
    entries.layers = layers;
    entries.entry_tokens = ratio;
    groups.push_back(entries);
    states.push_back(compressor_state(entries, channels));
    if (ratio != 4) continue;
    const int64_t index_channels = model.size({"index_head_dim"});
    entries.name = "index";
    entries.latent_bytes = index_channels + index_channels / 128 * sizeof(float);
    entries.rope_bytes = 0;
    groups.push_back(entries);
    states.push_back(compressor_state(entries, index_channels));
  }
  groups.push_back(window);
  groups.insert(groups.end(), states.begin(), states.end());
  return groups;
}

}  // namespace kvproof::cli
