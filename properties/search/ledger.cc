#include "properties/search/ledger.h"

#include <absl/strings/str_cat.h>

#include <filesystem>
#include <random>

#include "base/files/saving.h"
#include "properties/search/errors.h"

namespace kvproof::search {

Ledger::Ledger(const Plan& plan, const Identity& identity, std::function<bool()> is_stopping)
    : plan_(plan),
      is_stopping_(std::move(is_stopping)),
      report_{.subject = identity.subject, .nouns = identity.nouns} {
  if (plan.given) return;
  report_.seed = plan.seed;
  report_.shard = plan.shard;
  report_.run = {std::random_device()(),
                 std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()),
                 plan.is_seed_drawn, identity.settings};
}

void Ledger::note_loaded(const Profile& profile, const Aims& aims) {
  const std::lock_guard lock(mutex_);
  if (!report_.backend.empty() && profile.backend != report_.backend)
    throw Undecided("only some of the jobs got a GPU; use fewer --jobs");
  report_.backend = profile.backend;
  report_.device = profile.device;
  report_.engine = profile.engine;
  replay_flags_ = aims.replay_flags;
  for (const std::string& situation : aims.situations) report_.reached[situation];
}

void Ledger::count(const Verdict& verdict, bool is_stored) {
  const std::lock_guard lock(mutex_);
  is_idle_ = is_idle_ && !verdict.has_checked && !verdict.failure;
  report_.checked += verdict.has_checked ? 1 : 0;
  ++(is_stored ? report_.corpus.replayed : report_.histories);
  if (is_stored) return;
  report_.operations += verdict.operations;
  add_each(report_.reached, verdict.reached);
  raise_each(report_.sizes, verdict.sizes);
  add_each(totals_, verdict.totals);
}

bool Ledger::is_idle() {
  const std::lock_guard lock(mutex_);
  return is_idle_;
}

Counts Ledger::totals() {
  const std::lock_guard lock(mutex_);
  return totals_;
}

std::optional<Finding> Ledger::record(FailingCase failing, Job& job) {
  std::unique_lock lock(mutex_);
  const auto [entry, is_first] = turns_.try_emplace(plan_.keeps_going ? failing.failure.name() : "",
                                                    Turns{report_.findings.size()});
  Turns& turns = entry->second;
  // It is reported and saved at once, in case the shrinking is never finished.
  if (is_first) add(failing, job);
  ++report_.findings[turns.finding].count;
  if (plan_.replays() || !is_worth_a_turn(turns)) return {};
  ++turns.taken;
  turns.is_under_way = true;
  const Seconds time = plan_.shrink_time - turns.spent;
  lock.unlock();

  const Clock::time_point start = Clock::now();
  failing = shrunk(std::move(failing), job, plan_, time, is_stopping_);
  Finding shorter = finding_of(failing, job);
  std::string page;
  try {
    if (plan_.keeps_going && !is_stopping_())
      page = job.picture(failing.text, failing.failure, "", plan_.timeout);
  } catch (...) {
    // Being stopped must not cost it the shrunk case.
    if (!is_stopping_()) throw;
  }

  lock.lock();
  turns.is_under_way = false;
  turns.spent += Clock::now() - start;
  Finding& finding = report_.findings[turns.finding];
  if (!is_first && shorter.failure.operations >= finding.failure.operations) return {};
  shorter.count = finding.count;
  const Finding longer = std::exchange(finding, std::move(shorter));
  save(finding, page);
  if (!finding.file.empty() && finding.file != longer.file && written_.erase(longer.file) > 0) {
    std::error_code stays;
    for (const std::string& file : {longer.file, longer.picture})
      std::filesystem::remove(file, stays);
  }
  return finding;
}

bool Ledger::wants_another_failure() {
  const std::lock_guard lock(mutex_);
  return !turns_.empty() && is_worth_a_turn(turns_.begin()->second);
}

bool Ledger::is_worth_a_turn(const Turns& turns) const {
  constexpr int64_t kShortEnough = 10;
  if (turns.taken == 0) return true;
  return !turns.is_under_way && turns.taken < plan_.shrink_turns &&
         turns.spent < plan_.shrink_time &&
         report_.findings[turns.finding].failure.operations > kShortEnough;
}

Finding Ledger::finding_of(const FailingCase& failing, const Job& job) const {
  const auto& [text, failure, index, provenance] = failing;
  Finding finding{.failure = failure,
                  .history = text,
                  .text = job.domain().describe_text(text, failure, provenance),
                  .origin = provenance.words(),
                  .replay_flags = replay_flags_,
                  .is_known = plan_.known.contains(failure)};
  if (provenance.is_flaky) finding.text += "  it did not fail like this when it was run again\n";
  if (!failure.trouble.empty()) {
    finding.replay_flags.insert(finding.replay_flags.end(),
                                {"--timeout", absl::StrCat(plan_.timeout.count())});
  }
  return finding;
}

void Ledger::add(const FailingCase& failing, const Job& job) {
  Finding& finding = report_.findings.emplace_back(finding_of(failing, job));
  if (plan_.replays()) {
    finding.file = plan_.given->name;
  } else {
    save(finding, "");
  }
}

void Ledger::save(Finding& finding, const std::string& page) {
  if (plan_.out.empty()) return;
  const std::filesystem::path file =
      files::history_path(plan_.out, finding.failure.rule, finding.history);
  std::error_code absent;
  if (!std::filesystem::exists(file, absent)) written_.insert(file);
  save_finding(finding, page, plan_.out, report_);
}

}  // namespace kvproof::search
