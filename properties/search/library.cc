#include "properties/search/library.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <unistd.h>

#include <iostream>

#include "base/files/text_input.h"
#include "properties/search/errors.h"
#include "properties/search/progress.h"
#include "properties/search/report_text.h"

namespace kvproof::search {
namespace {

std::string failure_text(const Finding& finding, const Report& report, const Plan& plan) {
  if (plan.given || plan.out.empty()) return finding.text;
  if (!finding.file.empty()) {
    return absl::StrCat(finding.text, "  to run it again, set replay to ",
                        properties::quoted(finding.file), "\n");
  }
  return absl::StrCat(finding.text, "  ", absl::StrJoin(report.problems, "; "), ". Here is the ",
                      report.nouns.of_case, ":\n", finding.history);
}

std::string summary_text(const Report& report, const Plan& plan) {
  const std::string counts = absl::StrCat(
      count_words(report), " of ",
      plan.given ? properties::quoted(plan.given->name) : absl::StrCat("seed ", plan.seed), "\n",
      coverage_lines(report, false));
  if (report.problems.empty()) return absl::StrCat("ok  ", report.subject, " passed ", counts);
  return absl::StrCat("UNDECIDED  ", report.subject, ": ", absl::StrJoin(report.problems, "; "),
                      "\n  no failure in ", counts);
}

}  // namespace

Conclusion conclude(Job job, Plan plan, const std::string& replay) {
  if (!replay.empty()) plan.given = {replay, files::read_text(replay)};
  plan.stays_on_this_thread = true;
  Progress progress(isatty(STDERR_FILENO) != 0 ? &std::cerr : nullptr);
  plan.watch = [&](const Report& report) {
    if (progress.seconds() > 2) progress.show(count_words(report));
  };
  const auto [report, error] = run(plan, std::span(&job, 1));
  std::string stopped;
  try {
    if (error) std::rethrow_exception(error);
  } catch (const Undecided& why) {
    if (report.new_finding() == nullptr) throw;
    stopped = absl::StrCat("  it was not shrunk: ", why.what(), "\n");
  }

  Conclusion conclusion{
      .histories = report.histories, .operations = report.operations, .reached = report.reached};
  std::erase_if(conclusion.reached, [](const auto& one) { return one.second == 0; });
  if (const Finding* finding = report.new_finding()) {
    conclusion.finding = *finding;
    conclusion.text = failure_text(*finding, report, plan) + stopped;
  } else {
    conclusion.is_undecided = !report.problems.empty();
    conclusion.text = summary_text(report, plan);
  }
  conclusion.text.pop_back();
  return conclusion;
}

Conclusion conclude(const std::shared_ptr<AnyDomain>& domain, Seconds timeout, Plan plan,
                    const std::string& replay) {
  if (timeout <= Seconds::zero()) return conclude(Job(domain), std::move(plan), replay);
  plan.timeout = timeout;
  return conclude(Job::sandboxed(domain), std::move(plan), replay);
}

}  // namespace kvproof::search
