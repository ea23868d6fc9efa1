#include "cli/model_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/model_attention.h"
#include "cli/model_dtypes.h"
#include "cli/model_families.h"
#include "cli/model_layers.h"
#include "cli/model_states.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;

// A nested config may hold only what differs from its Python class's defaults. Those of Gemma 3
// are known, as its published files are like that; to guess any others would be silently wrong.
void complete(ModelKeys& model, bool is_nested) {
  static const nlohmann::json gemma3 = {
      {"hidden_size", 2304},      {"num_hidden_layers", 26},
      {"num_attention_heads", 8}, {"num_key_value_heads", 4},
      {"head_dim", 256},          {"max_position_embeddings", 131'072},
      {"sliding_window", 4096},   {"sliding_window_pattern", 6}};
  if (model.type() == "gemma3_text") model.default_to(gemma3);
  const bool is_whole = model.find_set({"max_position_embeddings", "model_max_length"}) &&
                        model.find_set({"num_key_value_heads", "kv_lora_rank",
                                        "num_attention_groups", "num_kv_heads"});
  if (is_whole || !is_nested) return;
  model.field().fail(
      "leaves sizes to its Python class; write them out with "
      "AutoConfig.from_pretrained(...).text_config.to_json_file(name, use_diff=False)");
}

// One for the model, or one for each kind of layer.
std::vector<Object> read_ropes(ModelKeys& model) {
  const std::optional<Field> all = model.find_set({"rope_scaling", "rope_parameters"});
  if (!all) return {};
  Object outer(*all);
  std::vector<Object> ropes;
  for (const std::string& key : outer.keys()) {
    if (const auto inner = outer.find(key); inner && inner->is_object()) ropes.emplace_back(*inner);
  }
  return ropes.empty() ? std::vector{outer} : ropes;
}

int32_t longest_context(ModelKeys& model) {
  std::optional<Field> limit;
  for (const char* key :
       {"max_position_embeddings", "n_positions", "max_seq_len", "seq_length",
        "max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"}) {
    const std::optional<Field> own = model.find(key);
    if (own && (!limit || own->number(1, 1e300) < limit->number(1, 1e300))) limit = own;
  }
  if (const auto own = model.find_set({"model_max_length"})) limit = own;
  if (!limit) model.field().fail_below("max_position_embeddings: is missing; give --max-model-len");
  double factor = 1;
  for (Object& rope : read_ropes(model)) {
    const std::optional<Field> name = rope.find(rope.find("rope_type") ? "rope_type" : "type");
    const std::string type = name ? name->text() : "";
    if (type == "longrope" || type == "su") {
      if (const auto own = model.find("original_max_position_embeddings"))
        return own->int32(1, kMaxModelLen);
      continue;
    }
    // These have counted the stretched positions in.
    const bool is_counted = type == "llama3" || type.ends_with("yarn") ||
                            type == "deepseek_llama_scaling" || model.type().starts_with("gemma3");
    if (!is_counted && rope.find("factor")) factor = rope.get("factor").number(0, 1e6);
  }
  return static_cast<int32_t>(
      std::clamp<double>(limit->int32(1, kMaxModelLen) * factor, 1, kMaxModelLen));
}

// As vLLM, it looks beside the config if that says nothing.
CheckpointDtype checkpoint_dtype(ModelKeys& outer, ModelKeys& model,
                                 const std::filesystem::path& file) {
  for (ModelKeys* part : {&outer, &model}) {
    if (const auto own = part->find_set({"quantization_config"}))
      return read_checkpoint_dtype(*own);
  }
  CheckpointDtype found;
  const std::filesystem::path beside = file.parent_path() / "hf_quant_config.json";
  if (std::error_code ignored; is_regular_file(beside, ignored))
    read_json(beside, [&](const Field& whole) { found = read_checkpoint_dtype(whole); });
  return found;
}

// Those that predict further tokens, and come with the model's own checkpoint.
std::vector<Layer> read_draft_layers(ModelKeys& model) {
  if (model.find("hybrid_layer_pattern")) return {Layer::kWindow};  // MiMo's config has no count.
  const std::optional<Field> count =
      model.find_set({"mtp_num_hidden_layers", "num_nextn_predict_layers"});
  if (!count) {
    model.field().fail_below(
        "num_nextn_predict_layers: is missing or 0, so this model has no layers that draft by mtp");
  }
  std::vector<Layer> layers(count->int32(1, kMostLayers), Layer::kFull);
  return layers;
}

void read_ordinary_layers(ModelKeys& keys, const std::vector<Layer>& drafting,
                          const std::string& dtype, int32_t draft_tokens, Model& model) {
  refuse_foreign_layers(keys);
  std::vector<Layer> layers = read_layers(keys);
  // vLLM's Qwen3 has a window in all layers or in none.
  if (keys.type() == "qwen3" && count_layers(layers, Layer::kFull) > 0)
    std::ranges::fill(layers, Layer::kFull);
  // Those at the end read an earlier layer's cache.
  if (const auto sharing = keys.find("num_kv_shared_layers"))
    layers.resize(layers.size() - sharing->int32(0, static_cast<int32_t>(layers.size()) - 1));
  const bool has_indexer = keys.find("index_topk") && caches_latents(keys);
  const int32_t states = count_layers(layers, Layer::kState);
  refuse_unread_keys(keys, states > 0, has_indexer);
  std::vector<Layer> spared;
  for (size_t at = 0; at < layers.size() && states == 0 && spares_outer_layers(dtype); ++at) {
    const bool is_outer = at < 2 || at + 2 >= layers.size();
    spared.push_back(is_outer ? std::exchange(layers[at], Layer::kUncached) : Layer::kUncached);
  }
  const int32_t indexers = has_indexer ? count_indexers(keys, layers) + std::ssize(drafting) : 0;
  layers.insert(layers.end(), drafting.begin(), drafting.end());
  for (const Layer kind : {Layer::kFull, Layer::kWindow, Layer::kChunk}) {
    model.attention.push_back(read_attention(keys, layers, kind, dtype));
    model.attention.push_back(read_attention(keys, spared, kind, "auto"));
    model.attention.back().name += "-16";
  }
  std::erase_if(model.attention, [](const GroupConfig& group) { return group.layers == 0; });
  if (model.attention.empty()) keys.field().fail("kvproof finds no attention layer in this model");
  model.index = read_indexer(keys, indexers);
  model.state = read_states(keys, states, draft_tokens);
}

// As in "attention+window".
std::string kinds_of(const Model& model) {
  std::vector<std::string> names;
  names.reserve(model.attention.size());
  for (const GroupConfig& group : model.attention) names.push_back(group.name);
  if (model.index.layers > 0) names.push_back(StrCat("index", model.index.entry_tokens));
  if (model.state.layers > 0) names.emplace_back("state");
  return absl::StrJoin(names, "+");
}

// vLLM resolves `auto` once, by the target's checkpoint. Where it stays `auto`, only a scheme
// changes it for a drafter, since each attention layer looks for one itself.
CheckpointDtype drafter_dtype(const Model& target, const CheckpointDtype& own) {
  return target.dtype == "auto" && own.is_only_for_heads ? own : CheckpointDtype{target.dtype};
}

// `target` is null unless this is its drafter.
Model read_model(const Field& whole, const std::filesystem::path& file, const Flags& flags,
                 const Model* target) {
  const int32_t ranks = flags.tensor_parallel_size.value_or(1);
  ModelKeys outer(whole, ranks);
  // A multimodal model keeps its language model's sizes one level down.
  const std::optional<Field> text =
      outer.find_set({"text_config", "language_config", "llm_config"});
  if (text) refuse_foreign_layers(outer);
  ModelKeys keys(text.value_or(whole), ranks);
  complete(keys, text.has_value());
  Model model{.family = text ? StrCat(outer.type(), "/", keys.type()) : keys.type()};
  note_keys(outer, keys, model);

  const bool is_auto = flags.kv_cache_dtype.empty() || flags.kv_cache_dtype == "auto";
  CheckpointDtype asked = is_auto ? checkpoint_dtype(outer, keys, file)
                                  : CheckpointDtype{plain_dtype(flags.kv_cache_dtype)};
  if (target != nullptr) {
    if (target->dtype == "auto" && asked.dtype != "auto")
      model.traits.insert("a-cache-dtype-of-its-own");
    asked = drafter_dtype(*target, asked);
  }
  model.dtype = asked.is_only_for_heads && caches_latents(keys) ? "auto" : asked.dtype;
  const std::vector<Layer> drafting =
      flags.drafter.method == "mtp" ? read_draft_layers(keys) : std::vector<Layer>();
  const int32_t draft_tokens = flags.num_speculative_tokens.value_or(0);
  if (has_compressed_attention(keys)) {
    // Here `auto` means fp8, so a dtype of 16 bits must not pass for it.
    const bool is_16_bits = !is_auto && model.dtype == "auto";
    model.attention = read_compressed_attention(keys, static_cast<int32_t>(drafting.size()),
                                                is_16_bits ? flags.kv_cache_dtype : model.dtype);
  } else {
    read_ordinary_layers(keys, drafting, model.dtype, draft_tokens, model);
  }
  model.max_model_len = flags.max_model_len ? *flags.max_model_len : longest_context(keys);

  const std::string kinds = kinds_of(model);
  for (const GroupConfig& group : model.attention) {
    if (!group.name.ends_with("-16")) model.traits.insert("layers=" + group.name);
  }
  if (model.state.layers > 0) model.traits.insert("layers=" + model.state.name);
  if (ranks > 1) model.traits.insert("--tensor-parallel-size");
  if (asked.dtype != "auto") {
    model.traits.insert(
        StrCat(kDtypeTrait, asked.dtype, asked.is_only_for_heads ? "-by-scheme" : "", ":", kinds));
  }
  return model;
}

Model read_model_at(const std::filesystem::path& path, const Flags& flags,
                    const Model* target = nullptr) {
  std::error_code ignored;
  const std::filesystem::path file = is_directory(path, ignored) ? path / "config.json" : path;
  Model model;
  const auto read = [&](const Field& whole) {
    if (Object keys(whole); keys.find("block_tokens") && keys.find("pools")) {
      whole.fail("this is kvproof's own config, not a Hugging Face model's; give it to --config");
    }
    try {
      model = read_model(whole, file, flags, target);
    } catch (const InputError& error) {
      if (std::string_view(error.what()).find("kvproof cannot") == std::string_view::npos) throw;
      throw InputError(StrCat(error.what(), "; to ask vLLM, run: ", command_that_asks_vllm(flags)));
    }
  };
  read_json(file, read, Dialect::kPython);
  return model;
}

// Its layers join the model's where they keep the same.
void add_drafter(const Flags& flags, Model& model) {
  if (std::error_code ignored; !std::filesystem::exists(flags.drafter.model, ignored)) {
    throw InputError(StrCat("--speculative-config: model: \"", flags.drafter.model,
                            "\" is no file or folder; give the drafter's config.json"));
  }
  Flags own = flags;
  own.max_model_len = model.max_model_len;
  const Model drafter = read_model_at(flags.drafter.model, own, &model);
  if (drafter.state.layers > 0 || drafter.index.layers > 0 || drafter.attention[0].entry_tokens > 0)
    throw InputError(
        "--speculative-config: kvproof cannot model a drafter with more than attention");
  for (GroupConfig group : drafter.attention) {
    const auto twin = std::ranges::find_if(model.attention, [&](GroupConfig other) {
      other.layers = group.layers;
      return other == group;
    });
    group.name = "draft-" + group.name;
    if (twin == model.attention.end()) {
      model.drafter.push_back(group);
    } else {
      twin->layers += group.layers;
    }
  }
  model.traits.insert(StrCat("drafter=", drafter.family, ":", kinds_of(drafter)));
  model.drafter_alone = std::make_shared<const Model>(drafter);
}

}  // namespace

Model read_model_file(const Flags& flags) {
  Model model = read_model_at(flags.model, flags);
  if (flags.decode_context_parallel_size > 1) model.traits.insert("--decode-context-parallel-size");
  const Drafter& drafter = flags.drafter;
  if (drafter.has_own_config()) add_drafter(flags, model);
  if (drafter.method == "mtp" || drafter.has_own_config())
    model.traits.insert("--speculative-config.method=" + drafter.method);
  for (const std::string& key : drafter.unread_keys)
    model.traits.insert("--speculative-config." + key);
  return model;
}

}  // namespace kvproof::cli
