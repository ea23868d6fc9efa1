#include "cli/spec/entries.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "properties/cache/invariants.h"

namespace kvproof::spec {

std::vector<std::string> Entry::obligations() const {
  return absl::StrSplit(explanation.proved_by, ' ', absl::SkipEmpty());
}

std::string Entry::assurance() const {
  return absl::StrCat("tested", is_explored ? ", explored" : "",
                      obligations().empty() ? "" : ", proved in part");
}

std::vector<Entry> entries() {
  std::vector<Entry> all;
  for (const search::Rule& rule : search::rules()) {
    const auto is_explored = [&](const properties::Invariant& one) {
      return std::string_view(one.id) == rule.id && one.stage != properties::Stage::kKernelsAlone;
    };
    all.push_back({rule, std::ranges::any_of(properties::invariants(), is_explored)});
  }
  for (Entry& entry : all) {
    const auto consider = [&](const properties::Bug& bug) {
      if (std::ranges::count(bug.caught_by, entry.id) > 0) entry.bugs.push_back(&bug);
    };
    std::ranges::for_each(properties::faults(), consider);
    std::ranges::for_each(properties::example_faults(), consider);
  }
  return all;
}

}  // namespace kvproof::spec
