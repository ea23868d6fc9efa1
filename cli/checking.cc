// The commands that run histories: check and replay.
#include "cli/checking.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/words.h"
#include "cli/check_flags.h"
#include "cli/geometry_flags.h"
#include "cli/input.h"
#include "properties/cache/recorder.h"
#include "properties/histories/history_file.h"
#include "properties/search/signals.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using kernels::Backend;
using properties::Checker;
using properties::History;

Backend backend_of(const Flags& flags) {
  return flags.backend ? *flags.backend : kernels::best_backend();
}

Report empty_report(const kernels::Device& device, bool both_lane_counts) {
  return {name_of(device.backend()), describe(device, both_lane_counts)};
}

Exit conclude(const Report& report, const Flags& flags, Console& console) {
  flags.json ? print_json(to_json(report), console) : print(report, flags, console);
  return report.exit();
}

properties::Findings check_one(const History& history, const Flags& flags, kernels::Device& device,
                               Progress& progress, std::ostream* results_of_operations) {
  const auto observe = [&](const Operation& operation, const Checker& checker) {
    if (results_of_operations != nullptr) {
      *results_of_operations << absl::StrFormat("%6d  %s -> %s\n", checker.operations(),
                                                properties::words(operation),
                                                properties::words(checker.last_result()));
    } else {
      progress.show(StrCat("operation ", with_commas(checker.operations()), " of ",
                           with_commas(std::ssize(history.operations))));
    }
    return true;
  };
  const properties::Verdict verdict =
      check_history(history, implementation_of(flags), device, observe);
  progress.erase();
  properties::Findings findings{1, verdict.operations, verdict.reached};
  if (verdict.failure) findings.counterexample = {history, *verdict.failure};
  return findings;
}

}  // namespace

Report check_and_shrink(const History& history, const Flags& flags, Console& console) {
  const auto device = kernels::open_device(backend_of(flags));
  Report report = empty_report(*device, false);
  Progress progress(console);
  report.findings = check_one(history, flags, *device, progress, nullptr);
  if (auto& found = report.findings.counterexample) {
    found = shrink_failure(history, found->failure, implementation_of(flags), *device,
                           properties::Campaign{}.shrink_time);
  }
  report.seconds = progress.seconds();
  save_counterexample(report, flags, console);
  return report;
}

Exit check(const Flags& flags, Console& console) {
  const bool is_campaign = flags.keep_going || flags.shard || flags.timeout_seconds ||
                           !(flags.corpus + flags.junit + flags.known + flags.subject).empty();
  if (is_campaign) return run_campaign(flags, console);
  const std::optional<Config> layout = config_of(flags, {});
  properties::Campaign campaign{.seed = seed_of(flags),
                                .layout = layout,
                                .features = features_of(flags, layout),
                                .implementation = implementation_of(flags),
                                .backend = backend_of(flags),
                                .jobs = jobs_of(flags),
                                .histories = flags.histories,
                                .operations = flags.operations,
                                .time = time_of(flags),
                                .shrink_time = properties::Seconds(flags.shrink_seconds)};
  const campaigns::StopSignals signals;
  campaign.is_stopped = [] { return campaigns::StopSignals::received() != nullptr; };
  Report report = empty_report(*kernels::open_device(campaign.backend), true);
  report.seed = campaign.seed;
  // Said first, so that a run which is killed can be repeated.
  console.notes << "checking on " << report.backend << ", seed " << campaign.seed << "\n"
                << std::flush;

  Progress progress(console);
  campaign.progress = [&](int64_t histories, int64_t operations) {
    progress.show(
        StrCat(with_commas(operations), " operations in ", with_commas(histories), " histories"));
  };
  report.findings = properties::run_campaign(campaign);
  report.stopped_by = campaigns::StopSignals::received();
  report.seconds = progress.seconds();
  progress.erase();
  save_counterexample(report, flags, console);
  return conclude(report, flags, console);
}

Exit replay(const Flags& flags, Console& console) {
  std::error_code not_there;
  if (std::filesystem::equivalent(flags.html, flags.file, not_there))
    throw InputError(StrCat("--html: the page would replace the history ", flags.file));
  if (flags.timeout_seconds || !flags.subject.empty()) return replay_in_worker(flags, console);
  const History history = properties::read_history_file(flags.file);
  const Backend backend = backend_of(flags);
  auto device = kernels::open_device(backend);
  Report report = empty_report(*device, true);
  report.file = flags.file;
  Progress progress(console);
  std::ostream& results = flags.json ? console.notes : console.results;
  report.findings =
      check_one(history, flags, *device, progress, flags.verbose ? &results : nullptr);
  if (backend == Backend::kCpu && !report.findings.counterexample) {
    device = kernels::open_device(backend, 64);
    report.findings = check_one(history, flags, *device, progress, nullptr);
  }
  report.seconds = progress.seconds();
  const Exit exit = conclude(report, flags, console);
  if (flags.html.empty()) return exit;
  const auto& found = report.findings.counterexample;
  picture::Film film =
      picture::record(history, found ? std::optional(found->failure) : std::nullopt,
                      implementation_of(flags), *device);
  film.subject = StrCat(flags.file, ", on ", subject_name(flags.fault));
  return save_picture(to_html(film), exit, flags, console);
}

}  // namespace kvproof::cli
