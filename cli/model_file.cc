#include "cli/model_file.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/model_layers.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;

// Engines serve a float32 checkpoint in 16 bits too.
constexpr int64_t kActivationBytes = 2;
// So that no product of three sizes overflows.
constexpr int32_t kLargestSize = 1 << 18;

// A convolution's recent inputs and a recurrent matrix, in elements on one rank.
struct State {
  const char* name;
  int64_t conv_channels;
  int64_t conv_kernel;
  int64_t recurrent;
  bool is_float32;  // The matrix, unless the config says otherwise.
};

class Reader {
 public:
  Reader(const Field& field, const Flags& flags)
      : model_(field), flags_(flags), ranks_(flags.tensor_parallel_size.value_or(1)) {}

  Model read(bool is_nested) {
    complete(is_nested);
    refuse_foreign_layers(model_);
    layers_ = read_layers(model_);
    // Those at the end read an earlier layer's cache.
    if (const auto sharing = model_.find("num_kv_shared_layers")) {
      layers_.resize(layers_.size() - sharing->int32(0, static_cast<int32_t>(layers_.size()) - 1));
    }
    const bool has_indexer = model_.find("index_topk") && model_.find("kv_lora_rank");
    refuse_unread_keys(model_, count(Layer::kState) > 0, has_indexer);
    if (count(Layer::kFull) + count(Layer::kWindow) == 0) {
      model_.field().fail("kvproof finds no attention layer in this model");
    }
    return {longest_context(), attention(GroupKind::kFull, count(Layer::kFull)),
            indexer(has_indexer ? count_indexers(model_, layers_) : 0),
            attention(GroupKind::kWindow, count(Layer::kWindow)), states(count(Layer::kState))};
  }

 private:
  // A nested config may hold only what differs from its Python class's defaults. Those of Gemma 3
  // are known, as its published files are like that; to guess any others would be silently wrong.
  void complete(bool is_nested) {
    static const nlohmann::json gemma3 = {
        {"hidden_size", 2304},      {"num_hidden_layers", 26},
        {"num_attention_heads", 8}, {"num_key_value_heads", 4},
        {"head_dim", 256},          {"max_position_embeddings", 131'072},
        {"sliding_window", 4096},   {"sliding_window_pattern", 6}};
    if (is_gemma3()) model_.default_to(gemma3);
    const bool is_whole =
        (model_.find("max_position_embeddings") || model_.find("model_max_length")) &&
        (model_.find("num_key_value_heads") || model_.find("kv_lora_rank"));
    if (is_whole || !is_nested) return;
    model_.field().fail(
        "leaves sizes to its Python class; write them out with "
        "AutoConfig.from_pretrained(...).text_config.to_json_file(name, use_diff=False)");
  }

  bool is_gemma3() {
    const std::optional<Field> type = model_.find("model_type");
    return type && type->text() == "gemma3_text";
  }

  int32_t count(Layer kind) const {
    return static_cast<int32_t>(std::ranges::count(layers_, kind));
  }

  int64_t size(const char* key) { return model_.get(key).int32(1, kLargestSize); }

  // Zero counts as absent.
  std::optional<Field> find_set(const char* key) {
    const std::optional<Field> field = model_.find(key);
    return field && field->is_set() ? field : std::nullopt;
  }

  int64_t share(const Field& field, int64_t times = 1) const {
    const int64_t all = field.int32(1, kLargestSize) * times;
    if (all % ranks_ != 0)
      field.fail(StrCat("--tensor-parallel-size ", ranks_, " does not divide ", all));
    return all / ranks_;
  }

  // With more ranks than there are of them, each rank has a copy of one.
  int64_t share_or_copy(const Field& field) const {
    return ranks_ % field.int32(1, kLargestSize) == 0 ? 1 : share(field);
  }

  int32_t longest_context() {
    if (flags_.max_model_len) return *flags_.max_model_len;
    std::optional<Field> limit = model_.find("max_position_embeddings");
    if (!limit) limit = model_.find("model_max_length");
    if (!limit)
      model_.field().fail_below("max_position_embeddings: is missing; give --max-model-len");
    const double trained = limit->int32(1, kMaxModelLen);
    double tokens = trained;
    // Stretched positions may reach past it. Gemma 3 and the last two types have counted them in.
    for (const char* key : {"rope_scaling", "rope_parameters"}) {
      const std::optional<Field> rope = find_set(key);
      if (!rope || is_gemma3()) continue;
      Object scaling(*rope);
      const std::optional<Field> factor = scaling.find("factor");
      const std::optional<Field> original = scaling.find("original_max_position_embeddings");
      const std::optional<Field> name =
          scaling.find(scaling.find("rope_type") ? "rope_type" : "type");
      const std::string type = name ? name->text() : "";
      if (!factor || type == "llama3" || type == "longrope") continue;
      const bool is_yarn = type.find("yarn") != std::string::npos;
      const double base = !is_yarn ? trained : original ? original->int32(1) : 0;
      tokens = std::max(tokens, factor->number(0, 1e6) * base);
    }
    return static_cast<int32_t>(std::min<double>(tokens, kMaxModelLen));
  }

  GroupConfig attention(GroupKind kind, int32_t layers) {
    const bool slides = kind == GroupKind::kWindow;
    GroupConfig group{.name = slides ? "window" : "attention", .kind = kind, .layers = layers};
    if (layers == 0) return group;
    if (slides) {
      const std::optional<int32_t> window = read_window(model_);
      if (!window) model_.field().fail_below("sliding_window: is missing or off, yet layers slide");
      group.window_tokens = *window;
    }
    const int64_t element_bytes = flags_.kv_cache_dtype.starts_with("fp8") ? 1 : kActivationBytes;
    const Field heads = model_.get("num_attention_heads");
    const int64_t own_heads = share(heads);
    if (model_.find("kv_lora_rank")) {
      if (!slides) group.name = "mla";
      if (const auto own = find_set("per_layer_config"))
        own->fail("kvproof cannot model this with MLA");
      group.latent_bytes = size("kv_lora_rank") * element_bytes;
      group.rope_bytes = model_.get("qk_rope_head_dim").int32(0, kLargestSize) * element_bytes;
    } else {
      read_heads(group, heads, own_heads * ranks_, element_bytes);
    }
    if (flags_.kv_cache_dtype != "fp8_ds_mla") return group;
    if (group.latent_bytes != 512 || (group.rope_bytes != 64 && group.rope_bytes != 0)) {
      throw InputError(
          "--kv-cache-dtype: fp8_ds_mla needs kv_lora_rank 512 and qk_rope_head_dim 64 or 0");
    }
    group.latent_bytes += 4 * sizeof(float);  // Scales.
    group.rope_bytes *= kActivationBytes;
    return group;
  }

  // What `per_layer_config` says of the layers of a kind, which must be the same for all.
  std::optional<Object> overrides(Layer kind) {
    const std::optional<Field> all = find_set("per_layer_config");
    if (!all) return {};
    Object by_number(*all);
    std::optional<Object> first;
    std::map<std::pair<int32_t, int32_t>, int32_t> layers_by_sizes;
    for (const std::string& key : by_number.keys()) {
      size_t at = 0;
      if (!absl::SimpleAtoi(key, &at)) by_number.get(key).fail("is not the number of a layer");
      if (at >= layers_.size() || layers_[at] != kind) continue;
      Object layer(by_number.get(key));
      const auto given = [&](const char* name) {
        return layer.find(name) ? layer.get(name).int32(1) : 0;
      };
      ++layers_by_sizes[{given("head_dim"), given("num_key_value_heads")}];
      layer.finish();
      first = layer;
    }
    if (first && layers_by_sizes.begin()->second != count(kind)) {
      all->fail("kvproof cannot model layers of one kind that differ in size");
    }
    return first;
  }

  void read_heads(GroupConfig& group, const Field& heads, int64_t head_count,
                  int64_t element_bytes) {
    std::optional<Field> kv_heads = find_set("num_key_value_heads");
    std::optional<Field> head_dim = find_set("head_dim");
    if (!head_dim) head_dim = find_set("attention_head_dim");
    if (group.kind == GroupKind::kFull) {
      // Gemma 4's full layers have heads of their own. Keys and values are both stored regardless.
      const std::optional<Field> keys_are_values = model_.find("attention_k_eq_v");
      if (const auto own = find_set("global_head_dim")) head_dim = own;
      if (const auto own = find_set("num_global_key_value_heads")) {
        if (!keys_are_values || keys_are_values->boolean()) kv_heads = own;
      }
    }
    if (std::optional<Object> own =
            overrides(group.kind == GroupKind::kFull ? Layer::kFull : Layer::kWindow)) {
      if (const auto field = own->find("head_dim")) head_dim = field;
      if (const auto field = own->find("num_key_value_heads")) kv_heads = field;
    }
    const int64_t channels =
        head_dim ? head_dim->int32(1, kLargestSize) : size("hidden_size") / head_count;
    if (const auto values = find_set("v_head_dim"); values && values->int32() != channels) {
      values->fail("kvproof cannot model values of another size than keys");
    }
    group.kv_heads = share_or_copy(kv_heads.value_or(heads));
    group.head_bytes = channels * element_bytes;
  }

  GroupConfig indexer(int32_t layers) {
    GroupConfig group{
        .name = "index", .kind = GroupKind::kPooled, .layers = layers, .entry_tokens = 1};
    if (layers == 0) return group;
    if (size("index_head_dim") != kEntryChannels) {
      model_.get("index_head_dim").fail(StrCat("kvproof models only ", kEntryChannels));
    }
    if (const auto pool = model_.find("index_kpool"))
      group.entry_tokens = pool->int32(1, kMaxEntryTokens);
    return group;
  }

  State delta_attention(const Field& heads, const Field& head_dim, const Field& kernel) const {
    const int64_t channels = head_dim.int32(1, kLargestSize);
    return {"kda", 3 * share(heads) * channels, kernel.int32(1, kLargestSize),
            share(heads) * channels * channels, true};
  }

  State mamba2(int64_t channels, const char* groups, const char* state, const char* kernel,
               bool is_float32) {
    return {"mamba", channels + 2 * share_or_copy(model_.get(groups)) * size(state), size(kernel),
            channels * size(state), is_float32};
  }

  State read_state() {
    if (const auto config = model_.find("linear_attn_config")) {
      Object kda(*config);
      return delta_attention(kda.get("num_heads"), kda.get("head_dim"),
                             kda.get("short_conv_kernel_size"));
    }
    if (const auto heads = model_.find("linear_num_heads")) {
      return delta_attention(*heads, model_.get("linear_head_dim"),
                             model_.get("linear_conv_kernel_dim"));
    }
    if (const auto heads = model_.find("linear_num_value_heads")) {
      const int64_t values = share(*heads) * size("linear_value_head_dim");
      const int64_t key_dim = size("linear_key_head_dim");
      return {"gdn", 2 * share(model_.get("linear_num_key_heads")) * key_dim + values,
              size("linear_conv_kernel_dim"), values * key_dim, false};
    }
    if (const auto heads = model_.find("mamba_num_heads")) {
      return mamba2(share(*heads) * size("mamba_head_dim"), "n_groups", "ssm_state_size",
                    "conv_kernel", true);
    }
    if (!model_.find("mamba_expand")) {
      model_.field().fail(
          "kvproof cannot model this model's linear_attention layers: their sizes are "
          "not those of Mamba, Mamba-2, Gated DeltaNet or KDA");
    }
    const int64_t channels = share(model_.get("hidden_size"), size("mamba_expand"));
    if (model_.find("mamba_n_heads")) {
      return mamba2(channels, "mamba_n_groups", "mamba_d_state", "mamba_d_conv", false);
    }
    return {"mamba", channels, size("mamba_d_conv"), channels * size("mamba_d_state"), false};
  }

  GroupConfig states(int32_t layers) {
    if (layers == 0) return {.layers = 0};
    State state = read_state();
    for (const char* key : {"mamba_ssm_cache_dtype", "mamba_ssm_dtype"}) {
      const std::optional<Field> dtype = model_.find(key);
      if (dtype) state.is_float32 = dtype->choice({"float32", "bfloat16", "float16"}) == 0;
    }
    const int64_t conv_rows = state.conv_kernel - 1 + flags_.num_speculative_tokens.value_or(0);
    const int64_t bytes = state.conv_channels * conv_rows * kActivationBytes +
                          state.recurrent * (state.is_float32 ? 4 : kActivationBytes);
    if (bytes > kMaxStrideBytes) {
      model_.field().fail(StrCat("a state of ", bytes, " bytes is past the limit of 1 GiB"));
    }
    return {.name = state.name,
            .kind = GroupKind::kSsm,
            .layers = layers,
            .state_bytes = static_cast<int32_t>((bytes + 3) / 4 * 4)};
  }

  Object model_;
  const Flags& flags_;
  int64_t ranks_;
  std::vector<Layer> layers_;
};

}  // namespace

std::vector<std::string> kv_cache_dtypes() {
  return {"auto", "bfloat16", "float16", "fp8", "fp8_e4m3", "fp8_e5m2", "fp8_ds_mla"};
}

Model read_model_file(const Flags& flags) {
  const std::filesystem::path path = flags.model;
  Model model;
  const auto read = [&](const Field& whole) {
    if (Object keys(whole); keys.find("block_tokens") && keys.find("pools")) {
      whole.fail("this is kvproof's own config, not a Hugging Face model's; give it to --config");
    }
    // A multimodal model keeps its language model's sizes one level down.
    Object outer(whole);
    std::optional<Field> text;
    for (const char* key : {"llm_config", "language_config", "text_config"}) {
      if (const auto inner = outer.find(key)) text = inner;
    }
    if (text) refuse_foreign_layers(outer);
    model = Reader(text.value_or(whole), flags).read(text.has_value());
  };
  read_json(is_directory(path) ? path / "config.json" : path, read, Dialect::kPython);
  return model;
}

}  // namespace kvproof::cli
