// The files that a campaign keeps: its report, and the one for JUnit.
#pragma once

#include <cstdint>
#include <optional>

#include "cli/report.h"

namespace kvproof::cli {

// If they cannot be written, that becomes a problem of the report's.
void save_report_files(search::Report& report, const Flags& flags, Console& console);

// Keeps them up to date, so that a run which is killed leaves what it had found.
class ReportKeeper {
 public:
  // Throws InputError for a `--junit` that would be in the way.
  ReportKeeper(const Flags& flags, Console& console, Progress& progress);

  // The first call throws std::system_error if there is nowhere to write.
  void watch(search::Report report);

 private:
  const Flags& flags_;
  Console& console_;
  Progress& progress_;
  std::optional<double> written_at_;
  std::vector<std::string> files_;  // Of the findings, as last written.
};

}  // namespace kvproof::cli
