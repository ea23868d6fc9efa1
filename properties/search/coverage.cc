#include "properties/search/coverage.h"

#include <absl/strings/str_cat.h>

namespace kvproof::search {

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

void judge_coverage(Report& report, const Aims& aims, const Identity& identity, const Plan& plan,
                    bool was_whole) {
  const bool would_pass = was_whole && report.new_finding() == nullptr;
  if (would_pass) note_if_nothing_held(report, identity.idle_words);
  for (const auto& [situation, what, is_asked] : aims.needs) {
    if (report.reached[situation] > 0) continue;
    report.not_checked.push_back(what);
    if (would_pass && is_asked && !plan.given)
      report.note_problem(absl::StrCat(what, " was asked for, but never reached"));
  }
  report.not_checked.insert(report.not_checked.end(), aims.left_out.begin(), aims.left_out.end());
  if (!would_pass || !runs_extras(plan)) return;
  for (const Extra& extra : aims.extras) {
    const int64_t reached = report.sizes[extra.size];
    if (reached >= extra.least) continue;
    report.note_problem(absl::StrCat(extra.size, " of ", properties::with_commas(extra.asked),
                                     " was asked for, but only ", properties::with_commas(reached),
                                     " was reached"));
  }
}

}  // namespace kvproof::search
