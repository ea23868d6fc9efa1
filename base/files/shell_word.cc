#include "base/files/shell_word.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

namespace kvproof::files {

using absl::StrCat;

std::string shell_word(const std::string& path) {
  const std::string word = StrCat(path.starts_with('-') ? "./" : "", path);
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/._-:").find(c) != std::string::npos;
  };
  return std::ranges::all_of(word, is_plain)
             ? word
             : StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

}  // namespace kvproof::files
