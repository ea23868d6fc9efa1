// The commands that run the search: check and replay.
#include "cli/checking.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/files/saving.h"
#include "cli/check_flags.h"
#include "cli/engines.h"
#include "cli/input.h"
#include "cli/report_files.h"
#include "properties/engine/serving/history_file.h"
#include "properties/histories/history_file.h"
#include "properties/search/report_text.h"
#include "properties/search/search.h"
#include "properties/search/signals.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using search::Job;

// Each has a worker. They may fork, so this comes before any thread or use of a GPU.
std::vector<Job> jobs_for(const Flags& flags, int32_t count) {
  const auto own =
      flags.subject.is_hosted() ? std::nullopt : std::optional(cache_subject_of(flags));
  std::vector<Job> jobs;
  while (std::ssize(jobs) < count)
    jobs.push_back(own ? Job::sandboxed(cache_domain(*own)) : host_of(flags).job(flags.subject));
  return jobs;
}

search::Outcome run_with_progress(search::Plan plan, std::span<Job> jobs, Progress& progress) {
  plan.watch = [&, watch = plan.watch](const search::Report& report) {
    progress.show(count_words(report));
    if (watch) watch(report);
  };
  search::Outcome outcome = search::run(plan, jobs);
  progress.erase();
  return outcome;
}

search::Report run_given(search::Given given, Job& job, const Flags& flags, Console& console) {
  search::Plan plan = plan_of(flags);
  plan.given = std::move(given);
  Progress progress = flags.verbose ? Progress(nullptr) : console.progress();
  auto [report, error] = run_with_progress(std::move(plan), std::span(&job, 1), progress);
  if (error) std::rethrow_exception(error);
  return std::move(report);
}

// It stays in this process, where a debugger sees it too.
Job telling_job(const Flags& flags, std::ostream& out) {
  properties::CacheSubject subject = cache_subject_of(flags);
  subject.observer = [&out](const Operation& operation, const properties::Checker& checker) {
    out << absl::StrFormat("%6d  %s -> %s\n", checker.operations(), properties::words(operation),
                           properties::words(checker.last_result()));
    return true;
  };
  return Job(cache_domain(std::move(subject)));
}

// What a file says of its subject counts wherever the command says nothing.
SubjectFlags subject_for(const search::Given& file, SubjectFlags subject) {
  if (std::optional<engines::Deployment> saved = engines::deployment_of(file.text, file.name)) {
    if (!subject.deployment.gpu.empty()) saved->gpu = subject.deployment.gpu;
    subject.is_saved = true;
    subject.is_typed = subject.is_engine();
    if (subject.is_engine()) saved->command = subject.deployment.command;
    subject.deployment = std::move(*saved);
    return subject;
  }
  search::Purpose purpose = search::purpose_of(file.text, file.name);
  if (subject.name.empty() && (purpose.is_wiring || !purpose.contract.empty())) {
    throw InputError(StrCat(file.name, ": this is a case for ",
                            purpose.is_wiring ? "wiring" : "a kernel",
                            " of yours; name that with --subject FILE:NAME"));
  }
  if (subject.contract.empty() && !subject.is_wiring) {
    subject.contract = purpose.contract;
    subject.is_wiring = purpose.is_wiring;
  }
  subject.settings.merge(purpose.settings);
  return subject;
}

void save_for_maintainers(const search::Finding* found, const Flags& flags, Console& console) {
  if (found == nullptr) {
    console.notes << "kvproof: nothing fails, so there is no report\n";
    return;
  }
  const nlohmann::json about = {
      {"history", found->history}, {"text", found->text}, {"rule", found->failure.rule}};
  files::save(flags.report, host_of(flags).ask_engine(flags.subject, "report", about.dump()));
  console.notes << "kvproof: the report is in " << flags.report << "\n";
}

std::string message_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

search::Report check_and_shrink(const properties::History& history, const Flags& flags,
                                Console& console) {
  const search::StopSignals signals;
  Job job = Job::sandboxed(properties::cache_domain({.implementation = implementation_of(flags),
                                                     .fault = flags.fault,
                                                     .backend = flags.backend,
                                                     .tries_both_lane_counts = false}));
  search::Report report =
      run_given({flags.file, to_json_lines(history), false}, job, flags, console);
  note_if_unsaved(report, console);
  return report;
}

Exit check(const Flags& flags, Console& console) {
  search::Plan plan = plan_of(flags);
  plan.keeps_going = flags.keep_going || flags.shard || flags.timeout_seconds ||
                     flags.subject.is_hosted() ||
                     !(flags.corpus + flags.junit + flags.known).empty();
  // A thread takes far less memory than a worker.
  plan.threads = jobs_of(flags, 16);
  Progress progress = console.progress();
  ReportKeeper keeper(flags, console, progress);
  if (plan.keeps_going) plan.watch = [&](const search::Report& now) { keeper.watch(now); };
  const search::StopSignals signals;
  std::vector<Job> jobs = jobs_for(flags, jobs_of(flags));
  // Said first, so that a run which is killed can be repeated.
  console.notes << "checking " << jobs[0].domain().identity().subject << ", seed " << plan.seed
                << "\n"
                << std::flush;

  auto [report, error] = run_with_progress(plan, jobs, progress);
  if (error) report.note_problem(message_of(error));
  if (plan.keeps_going) save_report_files(report, flags, console);
  if (error && report.histories == 0 && report.findings.empty()) std::rethrow_exception(error);
  if (plan.keeps_going) {
    print_whole(report, plan.known, flags, console);
  } else {
    note_if_unsaved(report, console);
    print_brief(report, flags, console);
  }
  if (error && report.new_finding() == nullptr) std::rethrow_exception(error);
  return exit_of(report);
}

Exit replay(const Flags& given, Console& console) {
  std::error_code not_there;
  if (std::filesystem::equivalent(given.html, given.file, not_there))
    throw InputError(StrCat("--html: the page would replace the history ", given.file));
  if (std::filesystem::equivalent(given.report, given.file, not_there))
    throw InputError(StrCat("--report: the report would replace the history ", given.file));
  const search::Given file{files::name_of_input(given.file), files::read_text(given.file)};
  Flags flags = given;
  flags.subject = subject_for(file, given.subject);
  if (!flags.subject.is_engine() && (!flags.report.empty() || flags.subject.fails_on_drafts ||
                                     !flags.subject.deployment.gpu.empty())) {
    throw InputError(
        StrCat(file.name, ": --gpu, --report and --strict-drafts are for an engine's history"));
  }
  const bool is_whole = flags.timeout_seconds || flags.subject.is_hosted();
  Job job = flags.verbose && !is_whole
                ? telling_job(flags, flags.json ? console.notes : console.results)
                : std::move(jobs_for(flags, 1)[0]);
  const search::Report report = run_given(file, job, flags, console);
  is_whole ? print_whole(report, {}, flags, console) : print_brief(report, flags, console);
  const search::Finding* found = report.new_finding();
  if (!flags.report.empty()) save_for_maintainers(found, flags, console);
  if (flags.html.empty()) return exit_of(report);
  const std::string page =
      job.picture(file.text, found != nullptr ? std::optional(found->failure) : std::nullopt,
                  file.name, plan_of(flags).timeout);
  return save_picture(page, exit_of(report), flags, console);
}

}  // namespace kvproof::cli
