#include "cli/model_states.h"

namespace kvproof::cli {
namespace {

// A convolution's recent inputs and a recurrent matrix, in elements on one rank.
struct State {
  const char* name;
  int64_t conv_channels;
  int64_t conv_kernel;
  int64_t recurrent;
  bool is_float32;  // The matrix, unless the config says otherwise.
};

State delta_attention(const ModelKeys& model, const Field& heads, const Field& head_dim,
                      const Field& kernel) {
  const int64_t channels = head_dim.int32(1, kLargestSize);
  return {"kda", 3 * model.share(heads) * channels, kernel.int32(1, kLargestSize),
          model.share(heads) * channels * channels, true};
}

State mamba2(ModelKeys& model, int64_t channels, bool is_float32) {
  const int64_t groups =
      model.share_or_copy(model.get_set({"mamba_n_groups", "mamba_ngroups", "n_groups"}));
  const int64_t state = model.size({"mamba_d_state", "ssm_state_size"});
  return {"mamba", channels + 2 * groups * state, model.size({"mamba_d_conv", "conv_kernel"}),
          channels * state, is_float32};
}

State read_state(ModelKeys& model) {
  if (const auto config = model.find("linear_attn_config")) {
    Object kda(*config);
    return delta_attention(model, kda.get("num_heads"), kda.get("head_dim"),
                           kda.get("short_conv_kernel_size"));
  }
  if (const auto heads = model.find("linear_num_heads")) {
    return delta_attention(model, *heads, model.get("linear_head_dim"),
                           model.get("linear_conv_kernel_dim"));
  }
  if (const auto heads = model.find("linear_num_value_heads")) {
    const int64_t values = model.share(*heads) * model.size({"linear_value_head_dim"});
    const int64_t key_dim = model.size({"linear_key_head_dim"});
    return {"gdn", 2 * model.share(model.get("linear_num_key_heads")) * key_dim + values,
            model.size({"linear_conv_kernel_dim"}), values * key_dim, false};
  }
  if (model.find("conv_L_cache")) {
    return {"conv", model.share(model.get_set({"hidden_size", "conv_dim"})),
            model.size({"conv_L_cache"}), 0, false};
  }
  if (const auto heads = model.find("mamba_num_heads"))
    return mamba2(model, model.share(*heads) * model.size({"mamba_head_dim"}), true);
  if (const auto channels = model.find("mamba_d_ssm"))
    return mamba2(model, model.share(*channels), false);
  if (!model.find("mamba_expand")) {
    model.field().fail(
        "kvproof cannot model this model's linear_attention layers: their sizes are "
        "not those of Mamba, Mamba-2, Gated DeltaNet or KDA");
  }
  const int64_t channels = model.share(model.get("hidden_size"), model.size({"mamba_expand"}));
  if (model.find_set({"mamba_n_heads", "n_mamba_heads"})) return mamba2(model, channels, false);
  return {"mamba", channels, model.size({"mamba_d_conv"}), channels * model.size({"mamba_d_state"}),
          false};
}

}  // namespace

GroupConfig read_states(ModelKeys& model, int32_t layers, int32_t draft_tokens) {
  if (layers == 0) return {.layers = 0};
  State state = read_state(model);
  if (const auto dtype = model.find_set({"mamba_ssm_dtype", "mamba_ssm_cache_dtype"}))
    state.is_float32 = dtype->choice({"float32", "bfloat16", "float16"}) == 0;
  const int64_t conv_rows = state.conv_kernel - 1 + draft_tokens;
  const int64_t bytes = state.conv_channels * conv_rows * kActivationBytes +
                        state.recurrent * (state.is_float32 ? 4 : kActivationBytes);
  if (bytes == 0)
    model.field().fail("a state would have 0 bytes, as a convolution over 1 token keeps nothing");
  if (bytes > kMaxStrideBytes)
    model.field().fail(absl::StrCat("a state of ", bytes, " bytes is past the limit of 1 GiB"));
  return {.name = state.name,
          .kind = GroupKind::kSsm,
          .layers = layers,
          .state_bytes = static_cast<int32_t>((bytes + 3) / 4 * 4)};
}

}  // namespace kvproof::cli
