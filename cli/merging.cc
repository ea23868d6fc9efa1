// `kvproof merge`: joins what the shards of a campaign left.
#include <filesystem>

#include "cli/check_flags.h"
#include "cli/input.h"
#include "cli/report_files.h"
#include "properties/search/reports/merge.h"

namespace kvproof::cli {

Exit merge(const Flags& flags, Console& console) {
  const std::optional<search::KnownFailures> known = known_of(flags);
  const search::ShardFiles found = search::find_shard_files(flags.paths);
  search::Report report = search::merge_reports(found.reports, known);
  for (search::Finding& finding : report.findings) {
    std::error_code left_behind;
    const bool has_picture = std::filesystem::is_regular_file(finding.picture, left_behind);
    save_finding(finding, has_picture ? files::read_text(finding.picture) : "", flags.out, report);
  }
  if (!flags.corpus.empty()) search::join_corpus(found.histories, flags.corpus, report);
  save_report_files(report, flags, console);
  print_whole(report, known.value_or(search::KnownFailures()), flags, console);
  return exit_of(report);
}

}  // namespace kvproof::cli
