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
  using properties::Stage;
  std::vector<Entry> all;
  for (const properties::Invariant& one : properties::invariants()) {
    all.push_back({{one.id, name_of(one.level), one.statement, one.explanation, one.source},
                   true,
                   one.stage == Stage::kManager || one.stage == Stage::kDevice});
  }
  std::ranges::sort(all, {}, [](const Entry& one) { return std::string_view(one.id); });
  for (const contracts::Rule& rule : contracts::rules()) all.push_back({rule});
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
