#include "cli/model_layers.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "kvproof/config.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using enum Layer;
using Layers = std::vector<Layer>;
using Words = std::initializer_list<const char*>;

Layer layer_named(const Field& field, const std::string& name) {
  static const std::map<std::string, Layer> known = {{"full_attention", kFull},
                                                     {"attention", kFull},
                                                     {"*", kFull},
                                                     {"indexed_attention", kFull},
                                                     {"deepseek_sparse_attention", kFull},
                                                     {"sliding_attention", kWindow},
                                                     {"chunked_attention", kChunk},
                                                     {"hybrid", kFullAndState},
                                                     {"conv", kState},
                                                     {"linear_attention", kState},
                                                     {"mamba", kState},
                                                     {"M", kState},
                                                     {"mlp", kUncached},
                                                     {"-", kUncached},
                                                     {"moe", kUncached},
                                                     {"E", kUncached}};
  if (!known.contains(name)) field.fail(StrCat("kvproof cannot model a \"", name, "\" layer"));
  return known.at(name);
}

// Layers past `num_hidden_layers` belong to a draft model.
Layers counted(Object& model, const Field& field, Layers layers) {
  const std::optional<Field> count = model.find("num_hidden_layers");
  const int64_t wanted = count ? count->int32(1, kMostLayers) : std::ssize(layers);
  if (std::ssize(layers) < wanted || wanted > kMostLayers) {
    field.fail(StrCat("names ", layers.size(), " layers, which is not num_hidden_layers"));
  }
  layers.resize(wanted);
  return layers;
}

std::set<int32_t> numbers_in(const Field& list) {
  std::set<int32_t> numbers;
  for (const Field& item : list.items()) numbers.insert(item.int32(0, kMostLayers));
  return numbers;
}

// Whether the layer with this index, from 0, has attention rather than a state.
std::function<bool(int32_t)> read_attention_rule(Object& model, int32_t count) {
  if (const auto linear = model.find("linear_attn_config")) {
    Object lists(*linear);
    const std::set<int32_t> attention = numbers_in(lists.get("full_attn_layers"));
    std::set<int32_t> all = numbers_in(lists.get("kda_layers"));
    all.insert(attention.begin(), attention.end());
    // Some families count from 0, and others from 1.
    const int32_t first = all.contains(0) ? 0 : 1;
    if (std::ssize(all) != count || *all.rbegin() != first + count - 1) {
      linear->fail(StrCat("kda_layers and full_attn_layers do not name all ", count, " layers"));
    }
    return [=](int32_t at) { return attention.contains(first + at); };
  }
  if (const auto interval = model.find("full_attention_interval")) {
    return [every = interval->int32(1)](int32_t at) { return (at + 1) % every == 0; };
  }
  if (const auto period = model.find("attn_layer_period")) {
    return [every = period->int32(1), offset = model.get("attn_layer_offset").int32(0)](
               int32_t at) { return at % every == offset; };
  }
  for (const char* key : {"attn_layer_indices", "full_attn_idxs"}) {
    const std::optional<Field> indices = model.find(key);
    if (!indices) continue;
    return [attention = numbers_in(*indices)](int32_t at) { return attention.contains(at); };
  }
  return [](int32_t) { return true; };
}

// A 0 or a 1 for each layer.
std::function<bool(int32_t)> read_switches(const Field& list, int32_t count) {
  std::vector<bool> is_on;
  for (const Field& item : list.items()) is_on.push_back(item.int32(0, 1) == 1);
  if (std::ssize(is_on) < count) list.fail(StrCat("names only ", is_on.size(), " layers"));
  return [=](int32_t at) { return is_on[at]; };
}

// Whether the layer with this index attends within chunks. In Llama 4, those with positions do.
std::function<bool(int32_t)> read_chunk_rule(ModelKeys& model, int32_t count) {
  // MiMo's key of this name only repeats its window.
  if (!model.find_set({"attention_chunk_size"}) || read_window(model))
    return [](int32_t) { return false; };
  if (const auto list = model.find_set({"no_rope_layers"})) return read_switches(*list, count);
  const std::optional<Field> interval = model.find("no_rope_layer_interval");
  return [every = interval ? interval->int32(1) : 4](int32_t at) { return (at + 1) % every != 0; };
}

// Whether the attention of the layer with this index slides.
std::function<bool(int32_t)> read_window_rule(ModelKeys& model, int32_t count) {
  const auto all_but_each = [](int32_t every) {
    return [=](int32_t at) { return (at + 1) % every != 0; };
  };
  if (!read_window(model)) return [](int32_t) { return false; };
  // Its class has one pattern, whatever the other keys say.
  if (model.type() == "gemma2") return all_but_each(2);
  if (const auto list = model.find("hybrid_layer_pattern")) return read_switches(*list, count);
  if (const auto pattern = model.find("sliding_window_pattern")) {
    if (!pattern->is_text()) return all_but_each(pattern->int32(1));
    const std::string letters = pattern->text();
    if (letters.empty() || letters.find_first_not_of("LG") != std::string::npos) {
      pattern->fail("expected the letters L and G");
    }
    return [=](int32_t at) { return letters[at % letters.size()] == 'L'; };
  }
  if (const auto first = model.find("max_window_layers")) {
    return [from = first->int32(0)](int32_t at) { return at >= from; };
  }
  // Relatives of Gemma 2 and Gemma 3 leave their patterns unsaid.
  if (model.find("attn_logit_softcapping")) return all_but_each(2);
  if (model.find("query_pre_attn_scalar")) return all_but_each(6);
  return [](int32_t) { return true; };
}

void refuse_keys(Object& model, Words parts, Words understood, const char* cause) {
  for (const std::string& key : model.keys()) {
    const auto is_part = [&](const char* part) { return absl::StrContains(key, part); };
    if (std::ranges::none_of(parts, is_part) || std::ranges::count(understood, key) > 0) continue;
    const std::optional<Field> field = model.find(key);
    if (field && field->is_set()) field->fail(cause);
  }
}

}  // namespace

int32_t count_layers(const std::vector<Layer>& layers, Layer kind) {
  return static_cast<int32_t>(std::ranges::count_if(layers, [&](Layer layer) {
    return layer == kind || (layer == kFullAndState && (kind == kFull || kind == kState));
  }));
}

std::optional<int32_t> read_window(Object& model) {
  const std::optional<Field> window = model.find("sliding_window");
  const std::optional<Field> used = model.find("use_sliding_window");
  if (!window || !window->is_set() || (used && !used->boolean())) return {};
  return std::min(window->int32(2), kMaxModelLen);
}

std::vector<Layer> read_layers(ModelKeys& model) {
  if (model.type() == "falcon_h1" || model.find("mamba_d_ssm")) {
    Layers layers(model.get("num_hidden_layers").int32(1, kMostLayers), kFullAndState);
    return layers;
  }
  Layers layers;
  for (const char* key : {"layer_types", "layers_block_type"}) {
    const std::optional<Field> list = model.find(key);
    // vLLM takes Llama 4's layers from other keys.
    if (!list || model.type() == "llama4_text") continue;
    for (const Field& item : list->items()) layers.push_back(layer_named(item, item.text()));
    return counted(model, *list, layers);
  }
  if (const auto pattern = model.find("hybrid_override_pattern")) {
    for (const char letter : pattern->text()) layers.push_back(layer_named(*pattern, {letter}));
    return counted(model, *pattern, layers);
  }
  const int32_t count = model.get_set({"num_hidden_layers", "n_layer", "n_layers", "num_layers"})
                            .int32(1, kMostLayers);
  const auto attends = read_attention_rule(model, count);
  const auto slides = read_window_rule(model, count);
  const auto is_chunked = read_chunk_rule(model, count);
  for (int32_t at = 0; at < count; ++at) {
    layers.push_back(!attends(at)     ? kState
                     : slides(at)     ? kWindow
                     : is_chunked(at) ? kChunk
                                      : kFull);
  }
  return layers;
}

int32_t count_indexers(Object& model, const std::vector<Layer>& layers) {
  const auto number = [&](const char* key, int32_t least, int32_t otherwise) {
    const std::optional<Field> field = model.find(key);
    return field ? field->int32(least, kMostLayers) : otherwise;
  };
  const int32_t every = std::max(number("index_topk_freq", 0, 1), 1);
  const int32_t offset = number("index_skip_topk_offset", 0, 2);
  std::vector<bool> has_own(layers.size());
  for (int32_t at = 0; at < std::ssize(layers); ++at)
    has_own[at] = std::max(at - offset + 1, 0) % every == 0;
  std::optional<Field> list = model.find("indexer_types");
  if (!list) list = model.find("index_topk_pattern");
  if (list) {
    has_own.clear();
    if (list->is_text()) {
      for (const char letter : list->text()) has_own.push_back(letter != 'S');
    } else {
      for (const Field& item : list->items())
        has_own.push_back(item.choice({"full", "F", "shared", "S"}) < 2);
    }
    if (has_own.size() < layers.size())
      list->fail(StrCat("names only ", has_own.size(), " layers"));
  }
  int32_t count = 0;
  for (size_t at = 0; at < layers.size(); ++at) count += layers[at] == kFull && has_own[at] ? 1 : 0;
  return count;
}

void refuse_foreign_layers(ModelKeys& model) {
  refuse_keys(model, {"compress"}, {"index_kpool_compress"},
              "kvproof cannot model this kind of compressed attention");
  refuse_keys(model, {"cross_att", "encoder_decoder"}, {},
              "kvproof cannot model cross-attention layers");
  refuse_keys(model, {"sparse_att", "blocksparse", "sparse_config", "moba"}, {},
              "kvproof cannot model block-sparse attention layers");
  refuse_keys(model, {"window", "sliding", "swa_", "local_att"},
              {"sliding_window", "sliding_window_size", "use_sliding_window", "max_window_layers",
               "sliding_window_pattern", "_sliding_window_pattern", "swa_num_attention_heads",
               "swa_num_key_value_heads", "swa_head_dim", "swa_v_head_dim", "swa_rope_theta",
               "add_swa_attention_sink_bias"},
              "kvproof cannot model this kind of window");
  const char* const unknown = "kvproof cannot model layers that are described in this way";
  refuse_keys(model,
              {"attn_type", "attention_type", "attention_layers", "block_configs", "block_types",
               "layer_pattern", "use_cla", "mixer_types", "heads_per_layer", "attention_other"},
              {"attn_type_list", "hybrid_layer_pattern"}, unknown);
  // In MiniMax's list, 1 is ordinary attention.
  if (const auto list = model.find_set({"attn_type_list"})) {
    for (const Field& item : list->items()) {
      if (item.int32() != 1) item.fail(unknown);
    }
  }
  // Periods of unlike layers, and passes through the same layers. One of either changes nothing.
  for (const char* key :
       {"layer_group_size", "full_attn_mod", "loop_num", "n_recurrent_loops", "total_ut_steps"}) {
    const std::optional<Field> count = model.find(key);
    if (count && count->int32(0) > 1) count->fail(unknown);
  }
}

void refuse_unread_keys(Object& model, bool has_states, bool has_indexer) {
  // A list of layers outranks the sizes of a kind that it does not name.
  if (!has_states && !model.find("layer_types") && !model.find("layers_block_type")) {
    refuse_keys(model,
                {"mamba", "ssm_", "state_size", "linear_attn", "linear_num", "conv_", "lightning",
                 "lru_", "rwkv"},
                {}, "this belongs to a state, but kvproof cannot tell which layers have one");
  }
  if (!has_indexer) {
    refuse_keys(model, {"index_", "indexer"}, {},
                "kvproof models an indexer only with index_topk, index_head_dim and kv_lora_rank");
  }
}

}  // namespace kvproof::cli
