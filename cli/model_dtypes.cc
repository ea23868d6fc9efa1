#include "cli/model_dtypes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <map>

#include "cli/model_keys.h"
#include "kernels/formulas.h"

namespace kvproof::cli {
namespace {

// How one token's key and value are stored, for one head.
struct HeadFormat {
  int64_t key_bits;
  int64_t value_bits;
  int64_t scale_bytes = 0;
  int64_t scaled_channels = 0;  // So many channels of either have one more byte of scale.
  int64_t alignment_bytes = 1;
};

const std::map<std::string, HeadFormat>& head_formats() {
  static const std::map<std::string, HeadFormat> formats = {
      {"auto", {16, 16}},
      {"fp8", {8, 8}},
      {"fp8_per_token_head", {8, 8, 8}},
      {"int8_per_token_head", {8, 8, 8}},
      {"int4_per_token_head", {4, 4, 8}},
      {"nvfp4", {4, 4, 0, 16}},
      {"nvfp4_4over6", {4, 4, 0, 16}},
      {"ultraquant_4bit", {4, 4, 0, 32}},
      {"turboquant_k8v4", {8, 4, 4, 0, 2}},
      {"turboquant_4bit_nc", {4, 4, 6, 0, 2}},
      {"turboquant_k3v4_nc", {3, 4, 6, 0, 2}},
      {"turboquant_3bit_nc", {3, 3, 6, 0, 2}},
      {"octave_k3v4", {3, 4, 2, 0, 8}},
      {"octave_k3v3", {3, 3, 2, 0, 8}},
      {"octave_k3v3_compact", {3, 3, 4, 0, 4}}};
  return formats;
}

std::optional<Field> find_in_either(Object& inner, Object& outer, const char* key) {
  return inner.find(key) ? inner.find(key) : outer.find(key);
}

std::string text_or_empty(Object& object, const char* key) {
  return object.find(key) ? absl::AsciiStrToLower(object.get(key).text()) : "";
}

}  // namespace

std::vector<std::string> kv_cache_dtypes() {
  std::vector<std::string> names = {"bfloat16", "float16",    "fp8_e4m3",     "fp8_e5m2",
                                    "fp8_inc",  "fp8_ds_mla", "nvfp4_ds_mla", "mxfp4_mla"};
  for (const auto& [name, format] : head_formats()) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

std::string plain_dtype(const std::string& dtype) {
  if (dtype.empty() || dtype.ends_with("float16")) return "auto";
  return dtype.starts_with("fp8_e") || dtype == "fp8_inc" ? "fp8" : dtype;
}

CheckpointDtype read_checkpoint_dtype(const Field& quantization) {
  Object outer(quantization);
  Object inner(outer.find("quantization").value_or(quantization));
  Object producer(outer.find("producer").value_or(quantization));
  std::optional<Field> scheme = find_in_either(inner, outer, "kv_cache_scheme");
  if (!text_or_empty(outer, "quant_method").starts_with("modelopt") &&
      text_or_empty(producer, "name") != "modelopt") {
    return scheme ? CheckpointDtype{"fp8", true} : CheckpointDtype{};
  }
  if (!scheme) scheme = find_in_either(inner, outer, "kv_cache_quant_algo");
  if (!scheme) return {};
  if (scheme->is_text()) {
    const std::string name = absl::AsciiStrToLower(scheme->text());
    return {name == "fp8" || name == "nvfp4" ? name : "auto"};
  }
  Object numbers(*scheme);
  if (text_or_empty(numbers, "type") != "float") return {};
  const int32_t bits = numbers.get("num_bits").int32(1);
  const bool is_static = numbers.find("dynamic") && !numbers.get("dynamic").boolean();
  return {bits == 4 ? "nvfp4" : bits == 8 && is_static ? "fp8" : "auto"};
}

bool spares_outer_layers(const std::string& dtype) {
  return dtype.starts_with("turboquant") || dtype.starts_with("ultraquant");
}

void set_head_bytes(GroupConfig& group, const std::string& dtype, HeadChannels channels) {
  if (!head_formats().contains(dtype)) {
    throw InputError(absl::StrCat("--kv-cache-dtype: ", dtype,
                                  " is for latents (MLA), and this model caches keys and values"));
  }
  const HeadFormat& format = head_formats().at(dtype);
  int64_t keys = kernels::ceil_div<int64_t>(channels.keys * format.key_bits, 8);
  const auto values = kernels::ceil_div<int64_t>(channels.values * format.value_bits, 8);
  int64_t scales = format.scale_bytes;
  if (format.scaled_channels > 0)
    scales += (channels.keys + channels.values) / format.scaled_channels;
  if (dtype.starts_with("octave") && !dtype.ends_with("compact")) {
    keys += channels.rotary / 8;  // These channels have one more bit.
    scales += channels.keys / 64 * 2;
  }
  const int64_t all =
      kernels::ceil_div(keys + values + scales, format.alignment_bytes) * format.alignment_bytes;
  group.head_bytes = keys;
  group.value_bytes = values == keys ? 0 : values;
  group.scale_bytes = all - keys - values;
}

void set_latent_bytes(GroupConfig& group, const std::string& dtype, int64_t latent,
                      int64_t rotary) {
  const auto set = [&](int64_t latent_bytes, int64_t rope_bytes) {
    group.latent_bytes = latent_bytes;
    group.rope_bytes = rope_bytes;
  };
  if (dtype == "auto") return set(latent * kActivationBytes, rotary * kActivationBytes);
  if (dtype == "fp8") return set(latent, rotary);
  if (dtype == "mxfp4_mla") return set((latent + rotary) / 2 + (latent + rotary) / 32, 0);
  if (!dtype.ends_with("_ds_mla")) {
    throw InputError(absl::StrCat("--kv-cache-dtype: ", dtype,
                                  " is for keys and values, and this model caches latents (MLA)"));
  }
  if (latent != 512 || (rotary != 64 && rotary != 0)) {
    throw InputError(absl::StrCat("--kv-cache-dtype: ", dtype,
                                  " needs kv_lora_rank 512 and qk_rope_head_dim 64 or 0"));
  }
  // The second term is the scales.
  if (dtype == "nvfp4_ds_mla") return set(latent / 2 + latent / 16, rotary);
  set(latent + latent / 128 * 4, rotary * kActivationBytes);
}

}  // namespace kvproof::cli
