#include "cli/model_families.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <span>

#include "base/files/shell_word.h"
#include "cli/engine_layout.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;

// Both lists have spaces between their words.
struct VerifiedFamily {
  const char* name;
  const char* traits;
  // Where one is absent, the family's class has a default of its own. In "a|b", either will do.
  const char* needed_keys;
};

constexpr VerifiedFamily kVerifiedFamilies[] = {
#include "cli/verified_families.inc"
};

// The row with the dtypes.
constexpr char kEveryFamily[] = "*";

// A key may change the cache if its name has one of the first parts, and none of the second.
constexpr const char* kCacheWords[] = {
    "attn",   "attention", "head",    "window",   "sliding", "swa",      "kv",   "cache",
    "layer",  "block",     "pattern", "interval", "period",  "mamba",    "ssm",  "state",
    "linear", "conv",      "index",   "chunk",    "sparse",  "compress", "dsa",  "mla",
    "latent", "shar",      "loop",    "recurr",   "query",   "hybrid",   "sink", "context",
    "local",  "causal",    "decoder", "qk_",      "use_cla", "ut_steps"};
constexpr const char* kHarmlessWords[] = {"drop",
                                          "bias",
                                          "use_cache",
                                          "implementation",
                                          "norm",
                                          "multiplier",
                                          "output_",
                                          "eps",
                                          "expert",
                                          "moe",
                                          "mlp",
                                          "lm_head",
                                          "pruned",
                                          "token_i",
                                          "scal",
                                          "softcap",
                                          "feed_forward",
                                          "intermediate",
                                          "vision",
                                          "audio",
                                          "image",
                                          "video",
                                          "vocab",
                                          "num_hidden_layers",
                                          "num_attention_heads"};

bool has_any(const std::string& key, std::span<const char* const> words) {
  return std::ranges::any_of(words, [&](const char* word) { return absl::StrContains(key, word); });
}

std::set<std::string> words_in(const char* list) {
  return absl::StrSplit(list, ' ', absl::SkipEmpty());
}

const VerifiedFamily* find_family(const std::string& name) {
  const auto* found = std::ranges::find(kVerifiedFamilies, name, &VerifiedFamily::name);
  return found == std::end(kVerifiedFamilies) ? nullptr : found;
}

// Empty if there is none.
std::string doubt_about(const Model& model) {
  if (model.family.empty()) return "the config has no model_type";
  const VerifiedFamily* family = model.family == kEveryFamily ? nullptr : find_family(model.family);
  if (family == nullptr)
    return StrCat("the family ", model.family, " is not verified against vLLM");
  std::set<std::string> compared = words_in(family->traits);
  compared.merge(words_in(find_family(kEveryFamily)->traits));
  std::vector<std::string> unknown;
  std::ranges::set_difference(model.traits, compared, std::back_inserter(unknown));
  if (!unknown.empty()) {
    return StrCat(model.family, " was never compared with vLLM with ",
                  absl::StrJoin(unknown, ", "));
  }
  for (const std::string& needed : words_in(family->needed_keys)) {
    const std::vector<std::string> spellings = absl::StrSplit(needed, '|');
    const auto is_given = [&](const std::string& key) { return model.keys.contains(key); };
    if (std::ranges::none_of(spellings, is_given)) unknown.push_back(spellings[0]);
  }
  if (unknown.empty()) return "";
  return StrCat("the config leaves ", absl::StrJoin(unknown, ", "), " to its Python class");
}

}  // namespace

void note_keys(ModelKeys& whole, ModelKeys& text, Model& model) {
  for (ModelKeys* part : {&whole, &text}) {
    for (const std::string& key : part->keys()) {
      const std::optional<Field> value = part->find(key);
      if (part == &text) model.keys.insert(value ? key : key + "=null");
      if (!value || !has_any(key, kCacheWords) || has_any(key, kHarmlessWords)) continue;
      if (value->is_set() != (key == "is_causal")) model.traits.insert(key);
    }
  }
  // vLLM picks the model's code by this, and only the config's class by the type.
  if (const auto classes = whole.find_set({"architectures"}))
    model.traits.insert("architecture=" + classes->items().at(0).text());
}

std::optional<Guess> guess_about(const Model& model, const Flags& flags) {
  std::string doubt = doubt_about(model);
  if (doubt.empty() && model.drafter_alone) {
    doubt = doubt_about(*model.drafter_alone);
    if (!doubt.empty()) doubt = "for the drafter, " + doubt;
  }
  if (doubt.empty()) return {};
  int64_t blocks = 0;
  for (const PoolConfig& pool : lay_out(model, flags).pools) blocks += pool.num_blocks;
  return Guess{absl::Utf8SafeCEscape(doubt), command_that_asks_vllm(flags, blocks)};
}

std::string command_that_asks_vllm(const Flags& flags, std::optional<int64_t> num_blocks) {
  std::vector<std::string> words;
  const auto add = [&](const char* name, const auto& value) {
    if (value) words.insert(words.end(), {name, StrCat(*value)});
  };
  add("--tensor-parallel-size", flags.tensor_parallel_size);
  add("--decode-context-parallel-size", flags.decode_context_parallel_size);
  add("--cp-kv-cache-interleave-size", flags.cp_kv_cache_interleave_size);
  if (!flags.kv_cache_dtype.empty()) add("--kv-cache-dtype", &flags.kv_cache_dtype);
  add("--block-size", flags.block_size);
  add("--max-model-len", flags.max_model_len);
  add("--max-num-seqs", flags.max_num_seqs);
  if (!flags.drafter.text.empty()) {
    add("--speculative-config", &flags.drafter.text);
  } else if (flags.num_speculative_tokens > 0) {
    words.insert(words.end(), {"--spec-method", "ngram"});
    add("--spec-tokens", flags.num_speculative_tokens);
  }
  if (flags.num_blocks) num_blocks = *flags.num_blocks;
  add("--num-gpu-blocks-override", num_blocks);
  if (!num_blocks) words.insert(words.end(), {"--kv-cache-memory-bytes", "64G"});
  return StrCat("kvproof layout -- vllm serve ", files::shell_word(flags.model), " ",
                files::shell_words(words));
}

}  // namespace kvproof::cli
