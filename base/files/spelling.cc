#include "base/files/spelling.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

namespace kvproof::files {
namespace {

// The fewest letters to add, drop, change or swap with their neighbour.
size_t edits_between(const std::string& a, const std::string& b) {
  std::vector<std::vector<size_t>> edits(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = edits[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      least = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                        edits[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, edits[i - 2][j - 2] + 1);
    }
  }
  return edits[a.size()][b.size()];
}

}  // namespace

std::optional<std::string> nearest(std::string_view typed, const std::vector<std::string>& names) {
  constexpr size_t kMostEdits = 2;
  constexpr size_t kLongestName = 64;
  const std::string lower = absl::AsciiStrToLower(std::string(typed.substr(0, kLongestName)));
  std::optional<std::string> best;
  size_t fewest = kMostEdits + 2;
  for (const std::string& name : names) {
    const std::string other = absl::AsciiStrToLower(name.substr(0, kLongestName));
    size_t edits = edits_between(lower, other);
    if (edits > std::clamp<size_t>(other.size() / 4, 1, kMostEdits)) {
      // Our names end in their unit, which is easily left out.
      if (!other.starts_with(lower + "_")) continue;
      edits = kMostEdits + 1;
    }
    if (edits >= fewest) continue;
    best = name;
    fewest = edits;
  }
  return best;
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& names) {
  const std::optional<std::string> name = nearest(typed, names);
  return name ? absl::StrCat("did you mean \"", *name, "\"? ") : "";
}

}  // namespace kvproof::files
