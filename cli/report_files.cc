#include "cli/report_files.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/files/saving.h"
#include "cli/input.h"
#include "properties/search/report_text.h"
#include "properties/search/reports/junit.h"
#include "properties/search/reports/report_file.h"

namespace kvproof::cli {
namespace {

void save_json(const search::Report& report, const Flags& flags, Console& console) {
  const std::string aside = report.shard ? save_report(report, flags.out) : "";
  if (aside.empty()) return;
  console.notes << "kvproof: another campaign's report was in the way, and is now " << aside
                << "; `merge` reads it until you remove it\n";
}

void save_junit(const search::Report& report, const Flags& flags, Console& /*console*/) {
  if (!flags.junit.empty()) files::save(flags.junit, to_junit(report));
}

}  // namespace

void save_report_files(search::Report& report, const Flags& flags, Console& console) {
  const auto is_saved = [&](const auto& save) {
    try {
      save(report, flags, console);
      return true;
    } catch (const std::system_error& error) {
      report.note_problem(error.what());
      return false;
    }
  };
  is_saved(save_json);
  // Each of the two says so if the other could not be written.
  if (!is_saved(save_junit)) is_saved(save_json);
}

ReportKeeper::ReportKeeper(const Flags& flags, Console& console, Progress& progress)
    : flags_(flags), console_(console), progress_(progress) {
  if (search::is_report_file_name(std::filesystem::path(flags.junit).filename()))
    throw InputError(
        absl::StrCat("--junit: ", flags.junit, " would be taken for a shard's report"));
}

void ReportKeeper::watch(search::Report report) {
  constexpr double kSecondsBetweenReports = 60;
  std::vector<std::string> files(report.findings.size());
  std::ranges::transform(report.findings, files.begin(), &search::Finding::file);
  const bool is_due = written_at_ && progress_.seconds() - *written_at_ >= kSecondsBetweenReports;
  if (written_at_ && !is_due && files == files_) return;
  progress_.erase();
  for (size_t at = files_.size(); at < files.size(); ++at)
    console_.notes << "found " << report.findings[at].failure.name() << "\n" << std::flush;
  files_ = std::move(files);
  report.note_problem("it was killed, or is still running");
  if (written_at_) {
    save_report_files(report, flags_, console_);
  } else {
    // Better to learn now than in the morning that there is nowhere to write.
    save_json(report, flags_, console_);
    save_junit(report, flags_, console_);
  }
  written_at_ = progress_.seconds();
}

}  // namespace kvproof::cli
