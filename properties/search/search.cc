#include "properties/search/search.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <future>
#include <mutex>
#include <ranges>
#include <system_error>

#include "base/files/text_input.h"
#include "properties/search/corpus.h"
#include "properties/search/coverage.h"
#include "properties/search/errors.h"
#include "properties/search/ledger.h"
#include "properties/search/signals.h"

namespace kvproof::search {
namespace {

using absl::StrCat;

// With a corpus, one case in so many is a mutant.
constexpr int64_t kCasesPerMutant = 3;
constexpr Seconds kTimeBetweenWatches{0.1};
// A batch of cases grows by this factor while it passes and takes less than this time.
constexpr size_t kBatchGrowth = 4;
constexpr Seconds kLongBatch{0.5};

// Where cases come from. Each source is used up before the next.
enum class Source : uint8_t { kGiven, kCorpus, kSeed, kExtras };

struct Turn {
  Source source;
  int64_t number;  // Among those of its source, in this shard.
  Trial trial;
  std::string label;
};

class Search {
 public:
  Search(const Plan& plan, std::span<Job> jobs) : plan_(plan), jobs_(jobs) {
    if (!plan.corpus.empty()) corpus_.emplace(plan.corpus);
  }

  Outcome finish() {
    or_stop([&] { search(); });
    Report report = report_so_far();
    if (const char* signal = StopSignals::received())
      report.note_problem(StrCat("stopped by ", signal));
    if (!is_stopping() && !first_ && report.corpus.replayed < std::ssize(stored_))
      report.note_problem("the time ran out while the corpus was replayed");
    if (aims_) {
      report.remarks = domain().remarks(ledger_.totals());
      judge_coverage(report, *aims_, domain().identity(), plan_, !is_stopping());
    }
    return {std::move(report), error_};
  }

 private:
  AnyDomain& domain() const { return jobs_.front().domain(); }

  void search() {
    if (plan_.given) domain().check_text(plan_.given->text, plan_.given->name);
    watch();
    if (corpus_) stored_ = corpus_->stored_files();
    load();
    if (is_stopping()) return;
    aims_ = domain().aims();
    start_ = Clock::now();
    for (const Source source : {Source::kGiven, Source::kCorpus, Source::kSeed, Source::kExtras}) {
      if (first_) break;
      next_turn_ = 0;
      on_jobs(jobs_, [&](Job& job) { work(job, source); });
    }
    if (!first_) return;
    on_jobs(jobs_.first(1), [&](Job& job) { shrink_first(job); });
    // Even a search that is stopping keeps the failure that it has.
    if (ledger_.with_report([](const Report& report) { return report.findings.empty(); }))
      shrink_first(jobs_.front());
  }

  void load() {
    const auto load_one = [&](Job& job) {
      job.look_past(plan_.known);
      const Profile& profile = job.load(plan_.timeout);
      ledger_.note_loaded(profile, job.domain().aims());
      if (&job == &jobs_.front()) profile_ = profile;
    };
    const size_t first = domain().identity().may_take_threads ? 1 : jobs_.size();
    on_jobs(jobs_.first(first), load_one);
    if (profile_.takes_threads) {
      threads_ = plan_.threads.value_or(static_cast<int32_t>(jobs_.size()));
      jobs_ = jobs_.first(1);
    } else if (first < jobs_.size()) {
      on_jobs(jobs_.subspan(first), load_one);
    }
  }

  // The loop. A job holds the turns that it has taken, in order, until they have run.
  void work(Job& job, Source source) {
    // A mutant's parent should be as new as can be, which only a GPU has reason to give up.
    const bool runs_together = source == Source::kSeed && (!corpus_ || profile_.takes_threads);
    const size_t most = runs_together ? profile_.most_together * threads_ : 1;
    std::deque<Turn> turns;
    for (size_t at_once = 1; top_up(turns, at_once, job, source);) {
      const Clock::time_point start = Clock::now();
      const std::vector<Verdict> verdicts = job.run(batch_of(turns, at_once), plan_.timeout);
      // The signal may have reached the subject too.
      if (is_stopping()) return;
      const bool was_long = Clock::now() - start > kLongBatch;
      at_once = verdicts.back().failure ? 1
                : was_long ? std::clamp<size_t>(at_once / 2, std::min<size_t>(threads_, most), most)
                           : std::min(at_once * kBatchGrowth, most);
      for (const Verdict& verdict : verdicts) {
        take_verdict(job, turns.front(), verdict);
        turns.pop_front();
      }
      if (plan_.stays_on_this_thread) watch();
    }
  }

  // Returns whether there are any.
  bool top_up(std::deque<Turn>& turns, size_t count, Job& job, Source source) {
    if (!turns.empty() && !is_still_due(turns.front())) turns.clear();
    while (turns.size() < count) {
      const std::optional<int64_t> number = take_turn(source);
      if (!number) break;
      turns.push_back(turn_of(job, source, *number));
    }
    return !turns.empty();
  }

  bool is_still_due(const Turn& turn) {
    const std::lock_guard lock(mutex_);
    return first_ ? turn.number < first_->first.number : has_turn(turn.source, turn.number);
  }

  Batch batch_of(const std::deque<Turn>& turns, size_t most) {
    Batch batch{.threads = threads_, .keeps_coverage_apart = corpus_.has_value()};
    for (const Turn& turn : turns | std::views::take(most)) {
      Trial& trial = batch.trials.emplace_back(turn.trial);
      if (turn.source == Source::kSeed && plan_.time && !plan_.keeps_going)
        trial.time_left = *plan_.time - elapsed();
    }
    if (plan_.operations) batch.operations = *plan_.operations - spent_operations();
    return batch;
  }

  void take_verdict(Job& job, const Turn& turn, const Verdict& verdict) {
    count(turn, verdict);
    if (verdict.failure) {
      take_failure(job, turn, *verdict.failure);
    } else if (corpus_) {
      offer_to_corpus(job, turn, verdict);
    }
  }

  std::optional<int64_t> take_turn(Source source) {
    const std::lock_guard lock(mutex_);
    if (first_ || is_stopping() || !has_turn(source, next_turn_)) return {};
    return next_turn_++;
  }

  bool has_turn(Source source, int64_t number) {
    switch (source) {
      case Source::kGiven:
        return plan_.given && number == 0;
      case Source::kCorpus:
        return number < std::ssize(stored_) && has_time();
      case Source::kSeed:
        return !plan_.given && has_index(number) && has_operations() && (number == 0 || has_time());
      case Source::kExtras:
        return runs_extras(plan_) && number < std::ssize(aims_->extras);
    }
    return false;
  }

  int64_t index_of(int64_t number) const {
    return number * plan_.shard.count + plan_.shard.remainder();
  }
  bool has_index(int64_t number) const {
    return !plan_.histories || index_of(number) < *plan_.histories;
  }

  // Operations that a subject only refuses do not spend the budget.
  int64_t spent_operations() {
    return ledger_.with_report(
        [](const Report& report) { return std::max(report.operations, report.histories); });
  }
  bool has_operations() {
    if (!plan_.operations) return true;
    const int64_t spent = spent_operations();
    return spent < *plan_.operations ||
           (spent > 0 && domain().identity().most_idle_cases > 0 && ledger_.is_idle());
  }

  Seconds elapsed() const { return Clock::now() - start_; }
  bool has_time() const { return !plan_.time || elapsed() < *plan_.time; }

  Turn turn_of(Job& job, Source source, int64_t number) {
    Turn turn{source, number, {plan_.seed}};
    Trial& trial = turn.trial;
    if (source == Source::kGiven) {
      turn.label = plan_.given->name;
      trial.text = plan_.given->text;
    } else if (source == Source::kCorpus) {
      turn.label = stored_[number];
      trial.text = files::read_text(turn.label);
      job.domain().check_text(*trial.text, turn.label);
    } else if (source == Source::kExtras) {
      turn.label = aims_->extras[number].label;
      trial.text = job.domain().extra_text(aims_->extras[number]);
    } else {
      const int64_t index = trial.index.emplace(index_of(number));
      turn.label =
          StrCat(domain().identity().nouns.of_case, " ", index + 1, " of seed ", plan_.seed);
      const bool is_due = corpus_ && (number + 1) % kCasesPerMutant == 0;
      if (const auto parent = is_due ? corpus_->parent(index) : std::nullopt) {
        turn.label = "a mutant";
        trial.text = job.domain().mutated_text(*parent, plan_.seed, index);
      }
    }
    return turn;
  }

  void count(const Turn& turn, const Verdict& verdict) {
    ledger_.count(verdict, turn.source == Source::kCorpus);
    if (turn.source != Source::kSeed) return;
    const int64_t cases = ledger_.with_report([&](Report& report) {
      report.corpus.mutated += turn.trial.text ? 1 : 0;
      return report.histories;
    });
    const Identity& identity = domain().identity();
    if (identity.most_idle_cases > 0 && cases >= identity.most_idle_cases && ledger_.is_idle()) {
      throw Idle(StrCat(identity.subject, " let no token run in ",
                        properties::counted(identity.most_idle_cases, identity.nouns.of_case),
                        ", so nothing was checked"));
    }
  }

  FailingCase failing_case(Job& job, const Turn& turn, Failure failure) const {
    std::string text = job.domain().text_of(turn.trial);
    // A file is shown as it is, since that is what its replay command runs.
    if (!plan_.replays()) text = job.domain().text_up_to(text, failure);
    return {std::move(text), std::move(failure), turn.trial.index, {turn.label}};
  }

  void take_failure(Job& job, const Turn& turn, Failure failure) {
    if (plan_.keeps_going) {
      const auto shorter = ledger_.record(failing_case(job, turn, std::move(failure)), job);
      if (shorter && corpus_) keep(shorter->failure.rule, shorter->history);
    } else if (!plan_.known.contains(failure)) {
      const std::lock_guard lock(mutex_);
      if (!first_ || turn.number < first_->first.number) first_ = {turn, std::move(failure)};
    }
  }

  // Where failures are common, the next few get a turn too, within a tenth of the time.
  void shrink_first(Job& job) {
    const auto& [first, failure] = *first_;
    const Clock::time_point start = Clock::now();
    ledger_.record(failing_case(job, first, failure), job);
    if (first.source != Source::kSeed) return;
    const int64_t last = first.number + std::min<int64_t>(4 * first.number + 200, 2000);
    for (int64_t number = first.number + 1; number <= last && has_index(number); ++number) {
      if (is_stopping() || job.is_lost() || !ledger_.wants_another_failure() ||
          Clock::now() - start >= plan_.shrink_time / 10) {
        return;
      }
      const Turn turn = turn_of(job, Source::kSeed, number);
      const std::optional<Failure> next = job.run(turn.trial, plan_.timeout).failure;
      if (next && !is_stopping() && !plan_.known.contains(*next))
        ledger_.record(failing_case(job, turn, *next), job);
    }
  }

  void offer_to_corpus(Job& job, const Turn& turn, const Verdict& verdict) {
    if (turn.source == Source::kExtras) return;
    const bool is_new = corpus_->learn(verdict);
    if (turn.source == Source::kCorpus) return corpus_->add_parent(turn.label);
    if (!is_new) return;
    if (const auto file = keep("history", job.domain().text_of(turn.trial)))
      corpus_->add_parent(*file);
  }

  // A full disk costs the corpus its news, but does not end the night.
  std::optional<std::string> keep(const std::string& label, const std::string& text) {
    try {
      std::string file = corpus_->save(label, text);
      const bool is_added = !std::ranges::binary_search(stored_, file);
      ledger_.with_report([&](Report& report) { report.corpus.added += is_added ? 1 : 0; });
      return file;
    } catch (const std::system_error& error) {
      ledger_.with_report([&](Report& report) {
        report.note_problem(StrCat("cannot add to ", plan_.corpus, ": ", error.code().message()));
      });
      return {};
    }
  }

  void on_jobs(std::span<Job> jobs, const std::function<void(Job&)>& action) {
    if (is_stopping()) return;
    if (plan_.stays_on_this_thread) return action(jobs.front());
    std::vector<std::future<void>> threads;
    or_stop([&] {
      for (Job& job : jobs)
        threads.push_back(std::async(std::launch::async, [&] { or_stop([&] { action(job); }); }));
      for (const std::future<void>& thread : threads) {
        while (thread.wait_for(kTimeBetweenWatches) != std::future_status::ready && !is_stopping())
          watch();
      }
    });
    if (!is_stopping()) return;
    for (const Job& job : jobs) job.interrupt();
  }

  // Once it is stopping, what jobs throw is the result of being interrupted.
  void or_stop(const std::function<void()>& action) {
    try {
      action();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (is_stopping()) return;
      error_ = std::current_exception();
      has_error_ = true;
    }
  }

  bool is_stopping() const { return has_error_ || StopSignals::received() != nullptr; }

  Report report_so_far() {
    Report report = ledger_.with_report([](const Report& so_far) { return so_far; });
    report.seconds = elapsed().count();
    return report;
  }

  void watch() {
    if (!plan_.watch || Clock::now() < next_watch_) return;
    next_watch_ = Clock::now() + std::chrono::round<Clock::duration>(kTimeBetweenWatches / 2);
    Report report = report_so_far();
    if (plan_.given && report.histories == 0)
      report.operations = jobs_.front().operation_under_way();
    plan_.watch(report);
  }

  const Plan& plan_;
  std::span<Job> jobs_;
  Profile profile_;
  int32_t threads_ = 1;  // Of each job.
  Ledger ledger_{plan_, domain().identity(), [this] { return is_stopping(); }};
  std::optional<Corpus> corpus_;
  std::vector<std::string> stored_;
  std::optional<Aims> aims_;  // Once the subject is loaded.
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_watch_;
  std::atomic<bool> has_error_ = false;

  std::mutex mutex_;  // For all below.
  int64_t next_turn_ = 0;
  std::optional<std::pair<Turn, Failure>> first_;  // Of a plain check.
  std::exception_ptr error_;
};

}  // namespace

Outcome run(const Plan& plan, std::span<Job> jobs) { return Search(plan, jobs).finish(); }

}  // namespace kvproof::search
