#include "properties/search/coverage.h"

#include <absl/strings/str_cat.h>

namespace kvproof::search {

namespace {

void note_if_nothing_held(Report& report, const std::string& idle_words) {
  if (report.checked > 0) return;
  const std::string& noun = report.nouns.of_case;
  if (report.histories + report.corpus.replayed == 0) {
    report.note_problem(absl::StrCat("no ", noun, " was run, so nothing was checked"));
  } else if (report.findings.empty()) {
    report.note_problem(idle_words + ", so nothing was checked");
  } else {
    report.note_problem("nothing was shown to hold before the known failures");
  }
}

}  // namespace

void note_gaps(Report& report, const std::string& idle_words) {
  if (report.new_finding() != nullptr) return;
  if (report.problems.empty()) note_if_nothing_held(report, idle_words);
  for (const std::string& shortfall : report.shortfalls) report.note_problem(shortfall);
}

void judge_coverage(Report& report, const Aims& aims, const Identity& identity, const Plan& plan,
                    bool was_whole) {
  const auto count = [](const Counts& counts, const std::string& name) {
    return counts.contains(name) ? counts.at(name) : 0;
  };
  for (const auto& [situation, what, is_asked] : aims.needs) {
    if (count(report.reached, situation) > 0) continue;
    report.not_checked.push_back(what);
    if (was_whole && is_asked && !plan.given)
      report.shortfalls.push_back(absl::StrCat(what, " was asked for, but never reached"));
  }
  report.not_checked.insert(report.not_checked.end(), aims.left_out.begin(), aims.left_out.end());
  if (!was_whole) return;
  for (const Extra& extra : aims.extras) {
    const int64_t reached = count(report.sizes, extra.size);
    if (!runs_extras(plan) || reached >= extra.least) continue;
    report.shortfalls.push_back(absl::StrCat(
        extra.size, " of ", properties::with_commas(extra.asked), " was asked for, but only ",
        properties::with_commas(reached), " was reached"));
  }
  note_gaps(report, identity.idle_words);
}

}  // namespace kvproof::search
