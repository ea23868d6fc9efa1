#include "cli/vllm_flags.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/input.h"

namespace kvproof::cli {
namespace {

constexpr std::string_view kDraftsPrefix = "--speculative-config.";

std::string usual_name(std::string name) {
  static const std::map<std::string, std::string> others = {
      {"-tp", "--tensor-parallel-size"},
      {"-dcp", "--decode-context-parallel-size"},
      {"-sc", "--speculative-config"},
      {"--num-gpu-blocks-override", "--num-blocks"},
      {"--dcp-kv-cache-interleave-size", "--cp-kv-cache-interleave-size"},
      {"--spec-method", "--speculative-config.method"},
      {"--spec-model", "--speculative-config.model"},
      {"--spec-tokens", "--speculative-config.num_speculative_tokens"}};
  const size_t dot = std::min(name.find('.'), name.size());
  std::string flag = name.substr(0, dot);
  if (flag.starts_with("--")) std::ranges::replace(flag, '_', '-');
  return (others.contains(flag) ? others.at(flag) : flag) + name.substr(dot);
}

// 128k is 128,000 and 128K is 131,072. Only the first kind may have decimals. What is neither
// stays, for the parser to refuse.
std::string in_digits(const std::string& text) {
  const size_t suffix =
      text.empty() ? std::string::npos : std::string("kmgtKMGT").find(text.back());
  if (suffix == std::string::npos) return text;
  const bool is_binary = suffix >= 4;
  const std::string digits = text.substr(0, text.size() - 1);
  double number = 0;
  if (digits.find_first_not_of(is_binary ? "0123456789" : "0123456789.") != std::string::npos ||
      !absl::SimpleAtod(digits, &number)) {
    return text;
  }
  const double unit = std::pow(is_binary ? 1024 : 1000, suffix % 4 + 1);
  return absl::StrFormat("%.0f", std::floor(number * unit));
}

}  // namespace

std::vector<std::string> respelled(const std::vector<std::string>& arguments) {
  std::vector<std::string> words;
  nlohmann::json drafts;
  auto at = arguments.begin();
  for (; at != arguments.end() && *at != "--"; ++at) {
    const size_t sign = std::min(at->find('='), at->size());
    const std::string name = usual_name(at->substr(0, sign));
    const bool is_of_drafts = name.starts_with(kDraftsPrefix);
    const bool is_joined = sign < at->size();
    if ((name != "--max-model-len" && !is_of_drafts) || (!is_joined && at + 1 == arguments.end())) {
      words.push_back(name + at->substr(sign));
      continue;
    }
    const std::string value = is_joined ? at->substr(sign + 1) : *++at;
    if (is_of_drafts) {
      const nlohmann::json parsed = nlohmann::json::parse(value, nullptr, false);
      drafts[name.substr(kDraftsPrefix.size())] =
          parsed.is_discarded() ? nlohmann::json(value) : parsed;
    } else if (value != "-1" && absl::AsciiStrToLower(value) != "auto") {  // A pool grows to fit.
      words.insert(words.end(), {name, in_digits(value)});
    }
  }
  if (!drafts.is_null()) {
    words.insert(words.end(),
                 {"--speculative-config",
                  drafts.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)});
  }
  words.insert(words.end(), at, arguments.end());
  return words;
}

void take_speculative_config(const std::string& text, Flags& flags) {
  Drafter& drafter = flags.drafter;
  drafter.text = text;
  read_json_text("--speculative-config", text, [&](const Field& whole) {
    Object keys(whole);
    const char* count =
        keys.find("num-speculative-tokens") ? "num-speculative-tokens" : "num_speculative_tokens";
    flags.num_speculative_tokens = keys.get(count).int32(1, kMaxDraftTokens);
    if (const auto model = keys.find("model")) drafter.model = model->text();
    if (drafter.model == "ngram" || drafter.model == "[ngram]")
      drafter = {.text = text, .method = "ngram"};
    if (drafter.method.empty()) {
      const bool is_implied = !drafter.model.empty() && !keys.find("method");
      drafter.method = is_implied ? "draft_model" : keys.get("method").text();
    }
    if (drafter.method.ends_with("_mtp")) drafter.method = "mtp";
    if (drafter.has_own_config()) drafter.model = keys.get("model").text();
    for (const std::string& key : keys.keys()) {
      const bool is_read = key == count || key == "method" ||
                           (key == "model" && drafter.method != "mtp") ||
                           key.starts_with("prompt_lookup") || key.starts_with("suffix_decoding");
      if (!is_read) drafter.unread_keys.push_back(key);
    }
  });
}

}  // namespace kvproof::cli
