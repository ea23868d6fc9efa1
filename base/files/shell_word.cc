#include "base/files/shell_word.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <utility>

namespace kvproof::files {

using absl::StrCat;

std::string shell_word(const std::string& path) {
  return shell_words({StrCat(path.starts_with('-') ? "./" : "", path)});
}

std::string shell_words(const std::vector<std::string>& arguments) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/._-:").find(c) != std::string::npos;
  };
  return absl::StrJoin(arguments, " ", [&](std::string* out, const std::string& word) {
    *out += !word.empty() && std::ranges::all_of(word, is_plain)
                ? word
                : StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
  });
}

std::optional<std::vector<std::string>> read_shell_words(const std::string& text) {
  std::vector<std::string> words;
  bool is_quoted = false;
  bool is_in_word = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!is_quoted && absl::ascii_isspace(text[at])) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    if (text[at] == '\'') {
      is_quoted = !is_quoted;
      continue;
    }
    if (!is_quoted && text[at] == '\\' && at + 1 < text.size()) ++at;
    words.back() += text[at];
  }
  return is_quoted ? std::nullopt : std::optional(words);
}

}  // namespace kvproof::files
