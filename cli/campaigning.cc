// The commands of a night's fuzzing: check --keep-going, replay in a worker, and merge.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/files/saving.h"
#include "cli/check_flags.h"
#include "cli/geometry_flags.h"
#include "cli/implementation_target.h"
#include "cli/input.h"
#include "cli/report.h"
#include "cli/spec/entries.h"
#include "properties/manager/manager_target.h"
#include "properties/search/campaign.h"
#include "properties/search/reports/junit.h"
#include "properties/search/reports/merge.h"
#include "properties/search/reports/report_file.h"
#include "properties/search/signals.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using campaigns::Group;
using campaigns::KnownFailures;
using campaigns::Seconds;
using campaigns::Target;
using CampaignReport = campaigns::Report;

constexpr double kSecondsBetweenReports = 60;

std::string subject_of(const Flags& flags) {
  return flags.subject.empty() ? subject_name(flags.fault) : flags.subject;
}

KnownFailures known_of(const Flags& flags) {
  if (flags.known.empty()) return {};
  std::set<std::string> ids;
  for (const spec::Entry& entry : spec::entries()) ids.insert(entry.id);
  return {flags.known, ids};
}

Seconds timeout_of(const Flags& flags) {
  return flags.timeout_seconds ? Seconds(*flags.timeout_seconds) : campaigns::Plan{}.timeout;
}

std::unique_ptr<Target> target_of(const Flags& flags, uint64_t seed) {
  if (flags.subject.empty()) {
    const std::optional<Config> layout = config_of(flags, {});
    return implementation_target({seed, layout, features_of(flags, layout),
                                  implementation_of(flags), flags.fault, flags.backend,
                                  !flags.corpus.empty()});
  }
  if (!flags.host_manager) {
    throw InputError(
        "--subject needs the kvproof command of the Python package: run `pip install .` in "
        "kvproof's folder, in the environment of your engine");
  }
  return manager_target(flags.subject, seed, flags.host_manager(flags.subject));
}

void print(const CampaignReport& report, bool verbose, std::ostream& out) {
  for (const Group& group : report.groups) {
    if (!group.is_known) out << words(group) << "\n";
  }
  for (const Group& group : report.groups) {
    if (group.is_known) {
      out << "KNOWN  " << group.shortest.cause << "  seen in " << with_commas(group.count)
          << (group.count == 1 ? " history  " : " histories  ") << group.file << "\n";
    }
  }
  for (const std::string& problem : report.problems) out << "INCOMPLETE  " << problem << "\n";
  const auto causes =
      std::ssize(report.groups) - std::ranges::count_if(report.groups, &Group::is_known);
  out << (causes > 0                ? StrCat(causes, causes == 1 ? " cause" : " causes", " after ")
          : report.problems.empty() ? "OK  "
                                    : "  no failure after ")
      << with_commas(report.operations) << " operations in " << with_commas(report.histories)
      << (report.histories == 1 ? " history, " : " histories, ")
      << absl::StrFormat("%.1f s, on %s (%s)", report.seconds, report.backend, report.device)
      << (report.seed ? StrCat(", seed ", *report.seed) : "")
      << (report.shard && report.shard->count > 1 ? StrCat(", shard ", report.shard->text()) : "")
      << "\n";
  const auto [replayed, mutated, added] = report.corpus;
  if (replayed + mutated + added > 0) {
    out << "  corpus: " << with_commas(replayed) << " replayed, " << with_commas(mutated)
        << " mutated, " << with_commas(added) << " added\n";
  }
  print_situations({report.reached.begin(), report.reached.end()}, verbose, out);
}

Exit conclude(const CampaignReport& report, const KnownFailures& known, const Flags& flags,
              Console& console) {
  for (const std::string& line : known.unseen(report))
    console.notes << "kvproof: the known failure \"" << line << "\" was not seen\n";
  if (flags.json) {
    console.results << to_json_text(report);
  } else {
    print(report, flags.verbose, console.results);
  }
  if (report.has_new_failure()) return Exit::kViolation;
  return report.problems.empty() ? Exit::kHolds : Exit::kUndecided;
}

void save_files(const CampaignReport& report, const Flags& flags) {
  if (report.shard) {
    files::save(std::filesystem::path(flags.out) / report_file_name(*report.shard),
                to_json_text(report));
  }
  if (!flags.junit.empty()) files::save(flags.junit, to_junit(report));
}

// If they cannot be, that becomes a problem of the report's.
void try_to_save_files(CampaignReport& report, const Flags& flags) {
  try {
    save_files(report, flags);
  } catch (const std::system_error& error) {
    report.note_problem(error.what());
  }
}

// Keeps the files up to date, so that a run which is killed leaves what it had found.
class Watcher {
 public:
  Watcher(const Flags& flags, Console& console)
      : flags_(flags), console_(console), progress_(console) {}

  void watch(CampaignReport report) {
    const std::string so_far = StrCat(with_commas(report.operations), " operations in ",
                                      with_commas(report.histories), " histories");
    progress_.show(so_far);
    const auto saved =
        std::ranges::count_if(report.groups, [](auto& g) { return !g.file.empty(); });
    const bool is_due = written_at_ && progress_.seconds() - *written_at_ >= kSecondsBetweenReports;
    if (written_at_ && !is_due && causes_ == report.groups.size() && saved_ == saved) return;
    progress_.erase();
    for (; causes_ < report.groups.size(); ++causes_)
      console_.notes << "found " << report.groups[causes_].shortest.cause << "\n" << std::flush;
    if (is_due && !console_.shows_progress) console_.notes << so_far << "\n" << std::flush;
    saved_ = saved;
    report.note_problem("it was killed, or is still running");
    // Better to learn now than in the morning that there is nowhere to write.
    written_at_ ? try_to_save_files(report, flags_) : save_files(report, flags_);
    written_at_ = progress_.seconds();
  }

  void finish() { progress_.erase(); }

 private:
  const Flags& flags_;
  Console& console_;
  Progress progress_;
  std::optional<double> written_at_;
  size_t causes_ = 0;
  int64_t saved_ = 0;
};

std::string message_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

Exit run_campaign(const Flags& flags, Console& console) {
  if (campaigns::is_report_file_name(std::filesystem::path(flags.junit).filename()))
    throw InputError(StrCat("--junit: ", flags.junit, " would be taken for a shard's report"));
  Watcher watcher(flags, console);
  const campaigns::Plan plan{.subject = subject_of(flags),
                             .seed = seed_of(flags),
                             .shard = flags.shard.value_or(campaigns::Shard{}),
                             .histories = flags.histories,
                             .operations = flags.operations,
                             .time = time_of(flags),
                             .timeout = timeout_of(flags),
                             .shrink_time = Seconds(flags.shrink_seconds),
                             .corpus = flags.corpus,
                             .out = flags.out,
                             .known = known_of(flags),
                             .watch = [&](const CampaignReport& now) { watcher.watch(now); }};
  const campaigns::StopSignals signals;
  std::vector<std::unique_ptr<Target>> targets(jobs_of(flags));
  for (std::unique_ptr<Target>& target : targets) target = target_of(flags, plan.seed);
  console.notes << "checking " << plan.subject << ", seed " << plan.seed << "\n" << std::flush;

  auto [report, error] = run(plan, targets);
  watcher.finish();
  if (error) report.note_problem(message_of(error));
  try_to_save_files(report, flags);
  if (error && report.histories == 0 && report.groups.empty()) std::rethrow_exception(error);
  const Exit exit = conclude(report, plan.known, flags, console);
  if (error) std::rethrow_exception(error);
  return exit;
}

Exit replay_in_worker(const Flags& flags, Console& console) {
  const campaigns::Trial trial{{}, files::read_text(flags.file), flags.file};
  const std::unique_ptr<Target> target = target_of(flags, 0);
  const campaigns::Identity identity = target->load();
  const Progress clock(console);
  campaigns::Verdict verdict = target->run(trial, timeout_of(flags));
  CampaignReport report{.subject = subject_of(flags),
                        .backend = identity.backend,
                        .device = identity.device,
                        .histories = 1,
                        .operations = verdict.operations,
                        .seconds = clock.seconds(),
                        .reached = std::move(verdict.reached)};
  for (const std::string& situation : identity.situations) report.reached[situation];
  if (verdict.failure) {
    report.groups.push_back({*verdict.failure, flags.file,
                             replay_flags(identity, *verdict.failure, timeout_of(flags)),
                             flags.file, 1});
  }
  const Exit exit = conclude(report, {}, flags, console);
  if (flags.html.empty()) return exit;
  const std::string& history = verdict.failure ? verdict.failure->history : *trial.text;
  return save_picture(target->picture(history, verdict.failure, timeout_of(flags)), exit, flags,
                      console);
}

Exit merge(const Flags& flags, Console& console) {
  const KnownFailures known = known_of(flags);
  const campaigns::ShardFiles found = campaigns::find_shard_files(flags.paths);
  CampaignReport report = campaigns::merge_reports(found.reports);
  for (Group& group : report.groups) {
    if (!flags.known.empty()) group.is_known = known.contains(group.shortest);
    std::error_code left_behind;
    const bool has_picture = std::filesystem::is_regular_file(group.picture, left_behind);
    save_failure(group, has_picture ? files::read_text(group.picture) : "", flags.out, report);
  }
  if (!flags.corpus.empty()) campaigns::join_corpus(found.histories, flags.corpus, report);
  try_to_save_files(report, flags);
  return conclude(report, known, flags, console);
}

}  // namespace kvproof::cli
