#include "cli/report.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/files/saving.h"
#include "properties/histories/history_file.h"
#include "properties/search/report_text.h"
#include "properties/search/reports/report_file.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;

void print_problems(const search::Report& report, std::ostream& out) {
  for (const std::string& problem : report.problems) out << "INCOMPLETE  " << problem << "\n";
}

// `after` opens the line if there is a new failure.
void print_counts(const search::Report& report, const std::string& after, std::ostream& out) {
  out << (report.new_finding() != nullptr ? after
          : report.problems.empty()       ? "OK  "
                                          : "  no failure after ")
      << count_words(report)
      << absl::StrFormat(", %.1f s, on %s (%s)", report.seconds, report.backend, report.device)
      << (report.seed ? StrCat(", seed ", *report.seed) : "")
      << (report.shard && report.shard->count > 1 ? StrCat(", shard ", report.shard->text()) : "")
      << "\n";
}

}  // namespace

Exit exit_of(const search::Report& report) {
  if (report.new_finding() != nullptr) return Exit::kViolation;
  return report.problems.empty() ? Exit::kHolds : Exit::kUndecided;
}

void print_failure(const search::Report& report, Console& console) {
  const search::Finding* finding = report.new_finding();
  if (finding == nullptr) return;
  console.results << finding->text << (finding->file.empty() ? "" : replay_lines(*finding));
}

void print_brief(const search::Report& report, const Flags& flags, Console& console) {
  if (flags.json) return print_json(to_json(report, search::Detail::kBrief), console);
  print_failure(report, console);
  print_problems(report, console.results);
  print_counts(report, "  after ", console.results);
  if (report.findings.empty()) console.results << coverage_lines(report, flags.verbose);
}

void print_whole(const search::Report& report, const search::KnownFailures& known,
                 const Flags& flags, Console& console) {
  for (const std::string& note : known.notes_on(report))
    console.notes << "kvproof: " << note << "\n";
  if (flags.json) return print_json(to_json(report, search::Detail::kWhole), console);
  std::ostream& out = console.results;
  for (const search::Finding& finding : report.findings) {
    if (!finding.is_known) out << finding_lines(finding) << "\n";
  }
  for (const search::Finding& finding : report.findings) {
    if (!finding.is_known) continue;
    out << "KNOWN  " << finding.failure.name() << "  seen in "
        << properties::counted(finding.count, report.nouns.of_case) << "  " << finding.file << "\n";
  }
  print_problems(report, out);
  const int64_t causes = std::ranges::count(report.findings, false, &search::Finding::is_known);
  print_counts(report, properties::counted(causes, "cause") + " after ", out);
  const auto [replayed, mutated, added] = report.corpus;
  if (replayed + mutated + added > 0) {
    out << "  corpus: " << with_commas(replayed) << " replayed, " << with_commas(mutated)
        << " mutated, " << with_commas(added) << " added\n";
  }
  out << coverage_lines(report, flags.verbose);
}

void add_counterexample(search::Report& report, const properties::Counterexample& found,
                        const Flags& flags, Console& console) {
  search::Finding& finding =
      report.findings.emplace_back(search::Finding{.failure = found.failure,
                                                   .history = to_json_lines(found.history),
                                                   .text = describe(found),
                                                   .replay_flags = {"--backend", "cpu"}});
  if (!flags.fault.empty())
    finding.replay_flags.insert(finding.replay_flags.end(), {"--fault", flags.fault});
  save_finding(finding, "", flags.out, report);
  note_if_unsaved(report, console);
}

void note_if_unsaved(const search::Report& report, Console& console) {
  const search::Finding* finding = report.new_finding();
  if (finding == nullptr || !finding->file.empty()) return;
  console.notes << "kvproof: " << absl::StrJoin(report.problems, "; ") << ". Here is the history:\n"
                << finding->history;
}

Exit save_picture(const std::string& page, Exit exit, const Flags& flags, Console& console) {
  try {
    files::save(flags.html, page);
    console.notes << "kvproof: the picture is in " << flags.html << "\n";
    return exit;
  } catch (const std::system_error& error) {
    console.notes << "kvproof: " << error.what() << "\n";
    return exit == Exit::kHolds ? Exit::kUndecided : exit;
  }
}

void print_json(const nlohmann::ordered_json& value, Console& console) {
  nlohmann::ordered_json whole = value;
  if (console.guess)
    whole["guess"] = {{"why", console.guess->why}, {"command", console.guess->command}};
  // A file's name need not be UTF-8.
  console.results << whole.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace)
                  << "\n";
}

}  // namespace kvproof::cli
