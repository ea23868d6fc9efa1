// `kvproof invariants`: every rule, with the faults that it catches.
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/report.h"
#include "contracts/rules.h"
#include "properties/faults/faults.h"

namespace kvproof::cli {
namespace {

using contracts::Rule;
using nlohmann::ordered_json;

std::vector<std::string> faults_caught_by(const Rule& invariant) {
  std::vector<std::string> names;
  const auto consider = [&](const properties::Bug& bug) {
    if (std::ranges::count(bug.caught_by, invariant.id) > 0) names.emplace_back(bug.name);
  };
  std::ranges::for_each(properties::faults(), consider);
  std::ranges::for_each(properties::example_faults(), consider);
  return names;
}

}  // namespace

Exit list_invariants(const Flags& flags, Console& console) {
  std::vector<Rule> sorted;
  for (const properties::Invariant& invariant : properties::invariants()) {
    sorted.push_back({invariant.id, name_of(invariant.level), invariant.statement});
  }
  std::ranges::sort(sorted, {}, [](const Rule& one) { return std::string_view(one.id); });
  std::ranges::copy(contracts::rules(), std::back_inserter(sorted));
  ordered_json list;
  for (const Rule& invariant : sorted) {
    const std::vector<std::string> faults = faults_caught_by(invariant);
    list.push_back({{"id", invariant.id},
                    {"statement", invariant.statement},
                    {"level", invariant.level},
                    {"faults", faults}});
    if (flags.json) continue;
    console.results << absl::StrFormat("%-9s %-11s %s\n", invariant.id, invariant.level,
                                       invariant.statement);
    if (!faults.empty())
      console.results << absl::StrFormat("%21s catches %s\n", "", absl::StrJoin(faults, ", "));
  }
  if (flags.json) print_json({{"invariants", list}}, console);
  return Exit::kHolds;
}

}  // namespace kvproof::cli
