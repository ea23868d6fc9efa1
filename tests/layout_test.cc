// `kvproof layout`. The configs here are made up, in the spellings of real families.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include "cli/model_dtypes.h"
#include "properties/histories/config_file.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using nlohmann::json;
using Flags = std::vector<std::string>;

Flags with(Flags flags, const Flags& more) {
  flags.insert(flags.end(), more.begin(), more.end());
  return flags;
}

// As in "64: full x4 512", with each group's layers and the bytes of a token or of a state.
std::string summary(const std::string& file, const Flags& flags = {}) {
  const Output output = kvproof(with({"layout", "--model", file, "--json"}, flags));
  if (output.status != 0) return absl::StrCat("status ", output.status, ": ", output.notes);
  const json layout = json::parse(output.results);
  const auto group_words = [](std::string* out, const json& group) {
    const double bytes =
        group.at(group.at("bytes_per_token") == 0 ? "page_bytes" : "bytes_per_token");
    absl::StrAppend(out, group.at("kind").get<std::string>(), " x", group.at("layers").dump(), " ",
                    std::lround(bytes));
  };
  return layout.at("block_tokens").dump() + ": " +
         absl::StrJoin(layout.at("groups"), ", ", group_words);
}

class Layout : public testing::Test {
 protected:
  // Eight layers, whose tokens take 2 * 2 heads * 64 * 2 bytes unless `changes` says otherwise.
  std::string model(const std::string& changes) const {
    json config = {{"num_hidden_layers", 8},
                   {"hidden_size", 512},
                   {"num_attention_heads", 8},
                   {"num_key_value_heads", 2},
                   {"max_position_embeddings", 4096}};
    config.update(json::parse("{" + changes + "}"));
    return folder.write("config.json", config.dump(1));
  }
  std::string of(const std::string& changes, const Flags& flags = {}) const {
    return summary(model(changes), flags);
  }
  // Why the layout is a guess, if it is one.
  std::string doubt(const std::string& changes, const Flags& flags = {}) const {
    const json layout = json_of(with({"layout", "--model", model(changes)}, flags));
    return layout.contains("guess") ? layout["guess"].at("why").get<std::string>() : "";
  }
  Flags eagle3(const std::string& changes) const {
    const std::string head = folder.write("head.json", contents(model(changes)));
    return {"--spec-method", "eagle3", "--spec-model", head, "--spec-tokens", "3"};
  }

  Folder folder;
};

TEST_F(Layout, attention_follows_heads_ranks_and_dtype) {
  EXPECT_EQ(of(""), "64: full x8 512");
  EXPECT_EQ(of(R"("head_dim": 0, "sliding_window": null)"), "64: full x8 512");
  EXPECT_EQ(of(R"("head_dim": 128.0)", {"--block-size", "32"}), "32: full x8 1024");
  EXPECT_EQ(of(R"("num_key_value_heads": null)"), "64: full x8 2048");
  EXPECT_EQ(of("", {"--tensor-parallel-size", "2"}), "64: full x8 256");
  EXPECT_EQ(of("", {"--tensor-parallel-size", "8", "--kv-cache-dtype", "fp8"}), "64: full x8 128");
}

TEST_F(Layout, windows_come_in_every_spelling) {
  const std::string window = R"("sliding_window": 128)";
  EXPECT_EQ(of(window), "64: window x8 512");
  EXPECT_EQ(of(window + R"(, "use_sliding_window": false, "max_window_layers": 4)"),
            "64: full x8 512");
  EXPECT_EQ(of(window + R"(, "use_sliding_window": true, "max_window_layers": 5)"),
            "64: full x3 512, full x2 512, window x3 512");
  EXPECT_EQ(of(window + R"(, "attn_logit_softcapping": 50.0, "query_pre_attn_scalar": 64)"),
            "64: full x4 512, window x4 512");
  EXPECT_EQ(of(window + R"(, "query_pre_attn_scalar": 64, "num_hidden_layers": 6)"),
            of(window + R"(, "sliding_window_pattern": 6, "num_hidden_layers": 6)"));
  for (const char* pattern : {"4", R"("LLLG")"}) {
    EXPECT_EQ(of(window + R"(, "sliding_window_pattern": )" + pattern),
              "64: full x2 512, window x2 512, window x2 512, window x2 512");
  }
}

TEST_F(Layout, layers_that_share_a_cache_have_none_of_their_own) {
  EXPECT_EQ(of(R"("num_kv_shared_layers": 3)"), "64: full x5 512");
}

TEST_F(Layout, block_grows_until_a_state_fits) {
  // Gated DeltaNet: 3 * (2 * 2 * 16 + 4 * 32) * 2 bytes of convolution, and 4 * 32 * 16 * 2.
  const std::string gdn = R"("full_attention_interval": 2, "linear_num_key_heads": 2,
      "linear_num_value_heads": 4, "linear_key_head_dim": 16, "linear_value_head_dim": 32,
      "linear_conv_kernel_dim": 4)";
  EXPECT_EQ(of(gdn), "64: full x4 512, ssm x4 5248");
  EXPECT_EQ(of(gdn + R"(, "mamba_ssm_dtype": "float32")", {"--block-size", "16"}),
            "64: full x4 512, ssm x4 9344");
  EXPECT_EQ(of(gdn, {"--num-speculative-tokens", "2"}), "64: full x4 512, ssm x4 6016");
  // Jamba: 3 * 1024 * 2, and 1024 * 16 * 2.
  const std::string mamba = R"("mamba_expand": 2, "mamba_d_state": 16, "mamba_d_conv": 4, )";
  EXPECT_EQ(of(mamba + R"("attn_layer_period": 2, "attn_layer_offset": 1)"),
            "128: full x4 512, ssm x4 38912");
  // Bamba adds 2 * 16 channels, which each of two ranks has whole.
  EXPECT_EQ(
      of(mamba + R"("attn_layer_indices": [0, 1, 2, 7], "mamba_n_heads": 8, "mamba_n_groups": 1)",
         {"--tensor-parallel-size", "2"}),
      "128: full x4 256, ssm x4 19648");
}

TEST_F(Layout, layer_numbers_count_from_0_or_from_1) {
  const auto kimi = [&](const char* lists) {
    return of(absl::StrCat(R"("kv_lora_rank": 512, "qk_rope_head_dim": 64, "linear_attn_config": {
        "num_heads": 4, "head_dim": 128, "short_conv_kernel_size": 4, )",
                           lists, "}"));
  };
  const std::string expected = "256: full x4 1152, ssm x4 271360";
  EXPECT_EQ(kimi(R"("kda_layers": [1, 2, 3, 4], "full_attn_layers": [5, 6, 7, 8])"), expected);
  EXPECT_EQ(kimi(R"("kda_layers": [4, 5, 6, 7], "full_attn_layers": [0, 1, 2, 3])"), expected);
  EXPECT_THAT(kimi(R"("kda_layers": [1, 2, 3], "full_attn_layers": [5, 6, 7, 8])"),
              HasSubstr("do not name all 8 layers"));
}

TEST_F(Layout, indexer_rides_on_the_latents) {
  const std::string sparse =
      R"("kv_lora_rank": 512, "qk_rope_head_dim": 64, "index_topk": 2048, "index_head_dim": 128)";
  for (const char* dtype : {"fp8", "fp8_ds_mla"})
    EXPECT_EQ(of(sparse, {"--kv-cache-dtype", dtype}), "64: full x8 656, pooled x8 132");
  EXPECT_EQ(
      of(sparse +
         R"(, "indexer_types": ["full", "shared", "shared", "full", "full", "full", "full", "full"])"),
      "64: full x8 1152, pooled x6 132");
  EXPECT_EQ(of(sparse + R"(, "index_topk_pattern": "FSSSFSSS")"),
            "64: full x8 1152, pooled x2 132");
  // Layers 0 to 2, and 6.
  EXPECT_EQ(of(sparse + R"(, "index_topk_freq": 4, "index_skip_topk_offset": 3)"),
            "64: full x8 1152, pooled x4 132");
  EXPECT_THAT(of(sparse + R"(, "indexer_types": ["full"])"), HasSubstr("names only 1 layers"));
  EXPECT_EQ(of(sparse + R"(, "qk_rope_head_dim": 0)", {"--kv-cache-dtype", "fp8_ds_mla"}),
            "64: full x8 528, pooled x8 132");
  EXPECT_EQ(of(sparse + R"(, "index_kpool": 4)", {"--num-speculative-tokens", "5"}),
            "128: full x8 1152, pooled x8 33, ring x8 8192");
}

TEST_F(Layout, what_cannot_be_modelled_is_named_and_refused) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("layer_types": ["full_attention", "dilated_attention"])",
       "layer_types[1]: kvproof cannot model a \"dilated_attention\" layer; to ask vLLM, run: "},
      {R"("layer_types": ["full_attention"])", "layer_types: names 1 layers"},
      {R"("hybrid_override_pattern": "****X***")", "cannot model a \"X\" layer"},
      {R"("kv_compression": 4)", "kv_compression: kvproof cannot model this kind of compressed"},
      {R"("cross_attention_layers": [3])", "cross-attention"},
      {R"("interleaved_sliding_window": 512)", "this kind of window"},
      {R"("attn_type_list": [0, 1])", "attn_type_list"},
      {R"("layer_group_size": 4)", "layer_group_size"},
      {R"("per_layer_config": {"3": {"head_dim": 8}})", "layers of one kind that differ in size"},
      {R"("text_config": {"num_hidden_layers": 2})",
       "text_config: leaves sizes to its Python class"},
      {R"("mamba_d_state": 16)", "cannot tell which layers have one"},
      {R"("full_attention_interval": 2)", "linear_attention layers"},
      {R"("index_topk": 2048)", "models an indexer only with"},
      {R"("num_attention_heads": null)", "num_attention_heads: is missing"},
      {R"("max_position_embeddings": null)", "give --max-model-len"}};
  for (const auto& [changes, message] : cases) {
    EXPECT_THAT(of(changes), testing::AllOf(HasSubstr("status 2"), HasSubstr("config.json:"),
                                            HasSubstr(message)));
  }
  EXPECT_THAT(of("", {"--tensor-parallel-size", "3"}),
              HasSubstr("num_attention_heads: --tensor-parallel-size 3 does not divide 8"));
  EXPECT_THAT(of("", {"--kernel-block-size", "5"}),
              HasSubstr("does not divide the block size, 64"));
  EXPECT_THAT(of("", {"--ring-size", "4"}), HasSubstr("no ring"));
}

TEST_F(Layout, takes_a_folder_a_text_config_and_pythons_infinity) {
  const std::string inner = contents(model(""));
  folder.write("config.json",
               R"({"time_step_limit": [0.0, Infinity], "text_config": )" + inner + "}");
  EXPECT_EQ(summary(folder.path()), "64: full x8 512");
}

TEST_F(Layout, longest_context_includes_stretched_positions_once) {
  for (const auto& [type, tokens] :
       {std::pair("yarn", 4096), {"linear", 16'384}, {"llama3", 4096}}) {
    const std::string file = model(absl::StrCat(
        R"("rope_scaling": {"factor": 4.0, "original_max_position_embeddings": 2048, "rope_type": ")",
        type, "\"}"));
    EXPECT_EQ(json_of({"layout", "--model", file}).at("max_model_len"), tokens) << type;
  }
}

TEST_F(Layout, harmless_keys_change_nothing) {
  EXPECT_EQ(of(R"("full_attn_mod": 1, "interleaved_sliding_window": null)"), "64: full x8 512");
  EXPECT_EQ(of(R"("num_hidden_layers": 1, "layer_types": ["attention"], "mamba_d_state": 16)"),
            "64: full x1 512");
}

TEST_F(Layout, gemma_is_read_however_it_was_saved) {
  EXPECT_EQ(of(R"("text_config": {"model_type": "gemma3_text", "num_hidden_layers": 6,
                                  "num_key_value_heads": 8, "num_attention_heads": 16})"),
            "64: full x1 8192, window x1 8192, window x1 8192, window x1 8192, window x1 8192, "
            "window x1 8192");
  const std::string alternating =
      R"("sliding_window": 128, "sliding_window_pattern": 2, "num_hidden_layers": 2, )";
  const std::string expected = "64: full x1 1024, window x1 512";
  EXPECT_EQ(of(alternating + R"("global_head_dim": 256, "num_global_key_value_heads": 1)"),
            expected);
  EXPECT_EQ(of(alternating +
               R"("per_layer_config": {"01": {"head_dim": 256, "num_key_value_heads": 1}})"),
            expected);
}

TEST_F(Layout, config_that_it_prints_can_be_checked) {
  const Output printed =
      kvproof({"layout", "--model", model(R"("sliding_window": 20)"), "--as-config"});
  const std::string file = folder.write("layout.json", printed.results);
  EXPECT_EQ(json_of({"check", "--config", file, "--seed", "1", "--histories", "5"}).at("histories"),
            5);
  EXPECT_THAT(kvproof({"layout", "--config", file}).results,
              testing::ContainsRegex("window +window 20 +8 +64 +64 +32,768 +32,768 +512"));
}

TEST_F(Layout, context_is_the_one_that_vllm_serves) {
  const auto context = [&](const std::string& changes) {
    return json_of({"layout", "--model", model(changes)}).at("max_model_len");
  };
  EXPECT_EQ(context(R"("max_position_embeddings": 8192, "model_max_length": 131072)"), 131'072);
  EXPECT_EQ(context(R"("seq_length": 1000)"), 1000);
  EXPECT_EQ(context(R"("original_max_position_embeddings": 512,
                       "rope_scaling": {"type": "longrope", "factor": 8})"),
            512);
}

TEST_F(Layout, heads_come_in_every_spelling) {
  EXPECT_EQ(of(R"("multi_query": true)"), "64: full x8 256");
  EXPECT_EQ(of(R"("multi_query": true, "new_decoder_architecture": true, "num_kv_heads": 4)"),
            "64: full x8 1024");
  EXPECT_EQ(of(R"("v_head_dim": 32, "attn_type_list": [1, 1])"), "64: full x8 384");
  EXPECT_EQ(of(R"("model_type": "minicpm3", "num_attention_heads": 40, "kv_lora_rank": 256,
                  "qk_nope_head_dim": 64, "qk_rope_head_dim": 32)"),
            "64: full x8 15360");
}

// The sizes are those that vLLM 0.35.0 gives a head of 128 channels.
TEST_F(Layout, takes_every_cache_dtype) {
  const std::string head = R"("head_dim": 128, "num_key_value_heads": 1)";
  const std::string latent = R"("kv_lora_rank": 512, "qk_rope_head_dim": 0)";
  const std::pair<const char*, const char*> cases[] = {
      {"fp8_e5m2", "64: full x8 256"},
      {"int8_per_token_head", "64: full x8 264"},
      {"int4_per_token_head", "64: full x8 136"},
      {"nvfp4", "64: full x8 144"},
      {"turboquant_k8v4", "64: full x4 196, full x4 512"},
      {"turboquant_3bit_nc", "64: full x4 102, full x4 512"}};
  for (const auto& [dtype, expected] : cases)
    EXPECT_EQ(of(head, {"--kv-cache-dtype", dtype}), expected);
  EXPECT_EQ(cli::kv_cache_dtypes().size(), 23);
  for (const std::string& dtype : cli::kv_cache_dtypes()) {
    EXPECT_THAT(of(dtype.ends_with("mla") ? latent : head, {"--kv-cache-dtype", dtype}),
                testing::StartsWith("64: full"))
        << dtype;
  }
  EXPECT_THAT(of(head, {"--kv-cache-dtype", "fp8_ds_mla"}), HasSubstr("is for latents"));
  EXPECT_THAT(of(latent, {"--kv-cache-dtype", "nvfp4"}), HasSubstr("is for keys and values"));
}

TEST_F(Layout, auto_follows_the_checkpoint) {
  const std::string scheme = R"("quantization_config": {"quant_method": "modelopt",
      "kv_cache_scheme": {"dynamic": false, "num_bits": 8, "type": "float"}})";
  EXPECT_EQ(of(scheme), "64: full x8 256");
  EXPECT_EQ(of(scheme, {"--kv-cache-dtype", "bfloat16"}), "64: full x8 512");
  folder.write("hf_quant_config.json", R"({"producer": {"name": "modelopt"},
                                           "quantization": {"kv_cache_quant_algo": "FP8"}})");
  EXPECT_EQ(of(""), "64: full x8 256");
}

TEST_F(Layout, drafter_adds_its_layers) {
  const Flags mtp = {"--speculative-config", R"({"method": "mtp", "num_speculative_tokens": 2})"};
  EXPECT_EQ(of(R"("num_nextn_predict_layers": 1)", mtp), "64: full x9 512");
  EXPECT_THAT(of("", mtp), HasSubstr("has no layers that draft by mtp"));
  const auto eagle = [&](const std::string& heads) {
    const std::string head = folder.write(
        "head.json", contents(model(R"("num_hidden_layers": 1, "num_key_value_heads": )" + heads)));
    return of("", {"--spec-method", "eagle", "--spec-model", head, "--spec-tokens", "3"});
  };
  EXPECT_EQ(eagle("2"), "64: full x9 512");
  EXPECT_EQ(eagle("8"), "64: full x8 512, full x1 2048");
  EXPECT_THAT(of("", {"-sc", R"({"method": "mtp"})"}),
              HasSubstr("num_speculative_tokens: is missing"));
  EXPECT_THAT(of("", {"-sc.model", "no/such", "-sc.num_speculative_tokens=1"}),
              HasSubstr("\"no/such\" is no file or folder"));
}

TEST_F(Layout, flags_take_vllms_spellings) {
  const Flags layout = {"layout", "--model", model("")};
  const std::pair<Flags, Flags> cases[] = {
      {{"--max-model-len", "128k"}, {"--max-model-len", "128000"}},
      {{"--max_model_len=128K"}, {"--max-model-len", "131072"}},
      {{"--max_model_len", "1.5m"}, {"--max-model-len", "1500000"}},
      {{"--max-model-len", "auto"}, {}},
      {{"--max-model-len", "-1"}, {}},
      {{"-tp", "2", "-dcp=2"},
       {"--tensor-parallel-size", "2", "--decode-context-parallel-size", "2"}},
      {{"--kv_cache_dtype=fp8_e4m3"}, {"--kv-cache-dtype", "fp8_e4m3"}},
      {{"--num-gpu-blocks-override", "99"}, {"--num-blocks", "99"}}};
  for (const auto& [theirs, ours] : cases)
    EXPECT_EQ(json_of(with(layout, theirs)), json_of(with(layout, ours))) << theirs[0];
  for (const char* text : {"1.5K", "k", "12x", "9T"})
    EXPECT_THAT(of("", {"--max-model-len", text}), HasSubstr("expected a whole number")) << text;
}

TEST_F(Layout, what_was_never_compared_with_vllm_is_called_a_guess) {
  const std::string llama = R"("model_type": "llama")";
  EXPECT_EQ(doubt(llama, {"-tp", "2", "--kv-cache-dtype", "fp8"}), "");
  EXPECT_THAT(doubt(""), HasSubstr("no model_type"));
  EXPECT_THAT(doubt(R"("model_type": "mine")"), HasSubstr("family mine is not verified"));
  EXPECT_THAT(doubt(llama + R"(, "kv_reuse": 2)"), HasSubstr("with kv_reuse"));
  EXPECT_THAT(doubt(llama + R"(, "architectures": ["Mine"])"), HasSubstr("architecture=Mine"));
  EXPECT_THAT(doubt(llama + R"(, "sliding_window": 64)", {"--kv-cache-dtype", "nvfp4"}),
              HasSubstr("--kv-cache-dtype=nvfp4"));
  EXPECT_THAT(doubt(llama + R"(, "num_nextn_predict_layers": 1)",
                    {"--spec-method", "mtp", "--spec-tokens", "1"}),
              HasSubstr("method=mtp"));
  // Its class would say 128, where the sizes say 64.
  EXPECT_THAT(doubt(R"("model_type": "qwen3")"), HasSubstr("leaves head_dim"));
}

TEST_F(Layout, key_that_is_left_to_the_class_makes_a_guess) {
  for (const char* type : {"qwen3_next", "minimax_m2"})
    EXPECT_THAT(doubt(absl::StrCat(R"("model_type": ")", type, "\"")), HasSubstr("head_dim"));
  EXPECT_THAT(doubt(R"("model_type": "qwen3", "head_dim": null)"), HasSubstr("leaves head_dim"));
  const auto nested = [&](const char* outer, const std::string& inner) {
    const std::string text = contents(model(inner));
    return doubt(absl::StrCat(R"("num_key_value_heads": null, "model_type": ")", outer,
                              R"(", "text_config": )", text));
  };
  EXPECT_THAT(nested("qwen3_5_moe", R"("model_type": "qwen3_5_moe_text")"), HasSubstr("head_dim"));
  const std::string mistral = R"("model_type": "mistral")";
  EXPECT_THAT(nested("mistral3", mistral), HasSubstr("leaves sliding_window"));
  EXPECT_EQ(nested("mistral3", mistral + R"(, "sliding_window": null)"), "");
}

TEST_F(Layout, drafters_own_config_can_make_a_guess) {
  const std::string llama = R"("model_type": "llama")";
  EXPECT_EQ(doubt(llama, eagle3(llama)), "");
  EXPECT_EQ(doubt(llama, eagle3(llama + R"(, "v_head_dim": 32)")),
            "for the drafter, llama was never compared with vLLM with v_head_dim");
  const std::string qwen = R"("model_type": "qwen3")";
  Flags drafts = eagle3(qwen);
  drafts[1] = "draft_model";
  EXPECT_THAT(doubt(qwen + R"(, "head_dim": 64)", drafts),
              HasSubstr("for the drafter, the config leaves head_dim"));
}

TEST_F(Layout, context_parallelism_is_a_guess) {
  const std::string llama = R"("model_type": "llama")";
  EXPECT_EQ(doubt(llama, {"-dcp", "1"}), "");
  const json layout = json_of({"layout", "--model", model(llama), "-tp", "4", "-dcp", "2",
                               "--cp-kv-cache-interleave-size", "16"});
  EXPECT_THAT(layout.at("guess").at("why").dump(), HasSubstr("--decode-context-parallel-size"));
  EXPECT_THAT(layout.at("guess").at("command").dump(),
              HasSubstr("--decode-context-parallel-size 2 --cp-kv-cache-interleave-size 16"));
}

TEST_F(Layout, drafter_inherits_the_targets_dtype) {
  const std::string modelopt =
      R"("quantization_config": {"quant_method": "modelopt", "kv_cache_quant_algo": "FP8"})";
  const std::string scheme = R"("quantization_config": {"kv_cache_scheme": {"num_bits": 8}})";
  EXPECT_EQ(of(modelopt, eagle3("")), "64: full x16 256");
  EXPECT_EQ(of(scheme, eagle3("")), "64: full x16 256");
  EXPECT_EQ(of(modelopt, with(eagle3(scheme), {"--kv-cache-dtype", "bfloat16"})),
            "64: full x16 512");
  EXPECT_EQ(of("", eagle3(modelopt)), "64: full x16 512");
  EXPECT_EQ(of("", eagle3(scheme)), "64: full x8 512, full x8 256");
}

TEST_F(Layout, gemma_2_alternates_without_its_softcap) {
  EXPECT_EQ(of(R"("model_type": "gemma2", "num_hidden_layers": 42, "sliding_window": 128,
                  "attn_logit_softcapping": null, "query_pre_attn_scalar": 256)"),
            "64: full x21 512, window x21 512");
}

TEST_F(Layout, layer_that_would_keep_nothing_is_refused) {
  EXPECT_THAT(of(R"("conv_L_cache": 1, "full_attn_idxs": [1])"),
              HasSubstr("a state would have 0 bytes"));
  EXPECT_THAT(of(R"("hidden_size": 4)"), HasSubstr("a head would have no channels"));
  EXPECT_THAT(of(R"("kv_lora_rank": 1, "qk_rope_head_dim": 0)", {"--kv-cache-dtype", "mxfp4_mla"}),
              HasSubstr("a latent would have 0 bytes"));
}

TEST_F(Layout, every_command_tells_of_a_guess) {
  const std::string file = folder.write("my model.json", contents(model("")));
  const std::string asks = absl::StrCat("kvproof layout -- vllm serve '", file,
                                        "' --tensor-parallel-size 2 --num-gpu-blocks-override 99");
  for (const Flags& command :
       {Flags{"layout"}, Flags{"prove"}, Flags{"check", "--histories", "1"}}) {
    const Flags flags = with(command, {"--model", file, "-tp", "2", "--num-blocks", "99"});
    EXPECT_THAT(kvproof(flags).results, testing::AllOf(HasSubstr("is a guess"), HasSubstr(asks)));
    EXPECT_EQ(json_of(flags).at("guess").at("command"), asks);
  }
}

// These three have the sizes of the real models.
std::string deepseek_v4_flash() {
  std::string ratios = "0, 0";
  for (int32_t at = 2; at < 43; ++at) ratios += at % 2 == 0 ? ", 4" : ", 128";
  return absl::StrCat(R"("model_type": "deepseek_v4", "num_hidden_layers": 43, "head_dim": 512,
      "num_attention_heads": 64, "num_key_value_heads": 1, "qk_rope_head_dim": 64,
      "index_head_dim": 128, "index_topk": 512, "sliding_window": 128,
      "max_position_embeddings": 1048576, "compress_ratios": [)",
                      ratios, "]");
}
constexpr char kLlama4Scout[] = R"("model_type": "llama4_text", "num_hidden_layers": 48,
    "num_attention_heads": 40, "num_key_value_heads": 8, "head_dim": 128,
    "attention_chunk_size": 8192, "max_position_embeddings": 10485760)";
constexpr char kFalconH1[] = R"("model_type": "falcon_h1", "num_hidden_layers": 32,
    "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8, "mamba_d_ssm": 1024,
    "mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4,
    "max_position_embeddings": 8192)";

TEST_F(Layout, compressed_chunked_and_parallel_layers_are_laid_out) {
  EXPECT_EQ(of(deepseek_v4_flash()),
            "256: compressed x21 146, compressed x21 33, compressed x20 5, window x43 584, "
            "window x21 8192, window x21 2048, window x20 4096");
  EXPECT_EQ(of(kLlama4Scout),
            "64: full x12 4096, window x12 4096, window x12 4096, window x12 4096");
  EXPECT_EQ(
      json_of({"layout", "--model", model(kLlama4Scout)}).at("groups").at(1).at("chunk_tokens"),
      8192);
  EXPECT_EQ(of(kFalconH1), "192: full x32 4096, ssm x32 533504");
}

TEST_F(Layout, compressed_attention_refuses_16_bits) {
  EXPECT_EQ(of(deepseek_v4_flash(), {"--kv-cache-dtype", "auto"}), of(deepseek_v4_flash()));
  for (const std::string dtype : {"bfloat16", "float16"}) {
    EXPECT_THAT(of(deepseek_v4_flash(), {"--kv-cache-dtype", dtype}),
                HasSubstr("is kept in fp8_ds_mla, not in " + dtype));
  }
}

TEST_F(Layout, real_geometries_pass_and_their_mistakes_are_caught) {
  const std::pair<std::string, std::string> cases[] = {
      {deepseek_v4_flash(), "compressed-slots-by-token"},
      {kLlama4Scout, "chunk-as-window"},
      {kFalconH1, ""}};
  for (const auto& [sizes, fault] : cases) {
    const Flags prove = {"prove", "--model", model(sizes), "--timeout",
                         "2m",    "--out",   folder.path()};
    const Flags check = {"check",         "--model", model(sizes), "--seed",     "1",
                         "--shrink-time", "0",       "--out",      folder.path()};
    EXPECT_EQ(kvproof(prove).status, 0) << sizes;
    EXPECT_EQ(kvproof(with(check, {"--histories", "4"})).status, 0) << sizes;
    if (fault.empty()) continue;
    EXPECT_EQ(kvproof(with(check, {"--fault", fault, "--histories", "500"})).status, 1) << fault;
  }
}

class RealModels : public testing::Test {
 protected:
  void SetUp() override {
    if (data_file("models").empty()) GTEST_SKIP() << "KVPROOF_DATA has no model configs";
  }
  static std::string file(const std::string& name) { return data_file("models/" + name + ".json"); }
};

TEST_F(RealModels, are_laid_out_proved_and_checked) {
  const std::pair<const char*, const char*> cases[] = {
      {"llama-3.1-8b", "64: full x32 4096"},
      {"gpt-oss-20b", "64: full x12 2048, window x12 2048"},
      {"gemma-4-26b-a4b", "64: full x5 4096, window x5 8192, window x5 8192,"},
      {"qwen3.5-35b-a3b", "1088: full x10 2048, ssm x10 2146304, ssm x10 2146304, ssm x10 2146304"},
      {"nemotron-3-nano-30b-a3b", "2112: full x6 1024, ssm x6 2134016,"},
      {"deepseek-v3.2", "64: full x61 1152, pooled x61 132"},
      {"glm-5.3-flash", "4352: full x11 1024, pooled x11 33, ring x11 2048, ssm x9 4341760,"}};
  for (const auto& [name, expected] : cases) {
    EXPECT_THAT(summary(file(name)), testing::StartsWith(expected));
    json_of({"prove", "--model", file(name), "--timeout", "2m"});
    json_of({"check", "--model", file(name), "--seed", "1", "--histories", "2"});
  }
}

TEST_F(RealModels, have_the_sizes_that_vllm_gives_them) {
  const auto other = [](const std::string& name) {
    return data_file("more-models/" + name + ".json");
  };
  EXPECT_EQ(summary(file("deepseek-v3.2"), {"--kv-cache-dtype", "fp8"}),
            "64: full x61 656, pooled x61 132");
  EXPECT_THAT(summary(other("qwen3.5-27b")), testing::StartsWith("832: "));
  EXPECT_EQ(summary(other("kimi-k2.6-nvfp4")), "64: full x61 576");
  EXPECT_EQ(summary(other("minimax-m2.7")), "64: full x62 4096");
  EXPECT_EQ(summary(other("minimax-m2.7"), {"--kv-cache-dtype", "nvfp4"}), "64: full x62 1152");
}

TEST_F(RealModels, glm_has_the_numbers_of_its_bug_report) {
  const std::string glm = file("glm-5.3-flash");
  EXPECT_THAT(summary(glm, {"--tensor-parallel-size", "4"}), testing::StartsWith("1152:"));
  EXPECT_THAT(summary(glm, {"--tensor-parallel-size", "2"}), testing::StartsWith("2176:"));
  const Flags tp8 = {"layout", "--model",         glm,     "--tensor-parallel-size",
                     "8",      "--max-model-len", "262144"};
  EXPECT_EQ(json_of(tp8).at("block_tokens"), 640);
  EXPECT_EQ(json_of(tp8).at("groups").at(1).at("table_columns"), 2050);
  EXPECT_EQ(
      json_of(with(tp8, {"--kernel-block-size", "640"})).at("groups").at(1).at("table_columns"),
      410);
  const Folder folder;
  const Output printed = kvproof(with(tp8, {"--num-blocks", "18356", "--as-config"}));
  EXPECT_TRUE(properties::read_config_file(folder.write("glm.json", printed.results)) ==
              preset("glm-5.3-flash"));
}

}  // namespace
}  // namespace kvproof::tests
