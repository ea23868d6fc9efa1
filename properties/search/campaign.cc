#include "properties/search/campaign.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <system_error>

#include "base/files/text_input.h"
#include "properties/search/corpus.h"
#include "properties/search/signals.h"

namespace kvproof::campaigns {
namespace {

using absl::StrCat;
using Clock = std::chrono::steady_clock;

// With a corpus, one history in so many is a mutant.
constexpr int64_t kHistoriesPerMutant = 3;
// Shrinking can stall in a local minimum, so a cause gets a few turns while its best is long.
constexpr int32_t kMostShrinkTurns = 4;
constexpr int64_t kShortEnough = 10;
// A subject that has run nothing by then never will, and must not pass for it.
constexpr int64_t kMostIdleHistories = 20;

class Campaign {
 public:
  Campaign(const Plan& plan, std::span<const std::unique_ptr<Target>> targets)
      : plan_(plan), targets_(targets) {
    if (!plan.corpus.empty()) corpus_.emplace(plan.corpus);
  }

  Outcome finish() {
    try {
      watch();
      if (corpus_) stored_ = corpus_->stored_files();
      on_every_target(&Campaign::load);
      start_ = Clock::now();
      on_every_target(&Campaign::replay_stored);
      on_every_target(&Campaign::search);
    } catch (...) {
      stop_for(std::current_exception());
    }
    report_.seconds = elapsed().count();
    if (const char* signal = StopSignals::received())
      report_.note_problem(StrCat("stopped by ", signal));
    if (!is_stopping() && report_.corpus.replayed < std::ssize(stored_))
      report_.note_problem("the time ran out while the corpus was replayed");
    if (!is_stopping() && !has_worked_ && report_.histories > 0)
      report_.note_problem("no token ran, so nothing was checked");
    return {std::move(report_), error_};
  }

 private:
  void on_every_target(void (Campaign::*work)(Target&)) {
    std::vector<std::future<void>> jobs;
    try {
      for (const std::unique_ptr<Target>& target : targets_) {
        jobs.push_back(std::async(std::launch::async, [&, work] {
          try {
            if (!is_stopping()) (this->*work)(*target);
          } catch (...) {
            stop_for(std::current_exception());
          }
        }));
      }
      for (const std::future<void>& job : jobs) {
        while (job.wait_for(Seconds(0.1)) != std::future_status::ready && !is_stopping()) watch();
      }
    } catch (...) {
      stop_for(std::current_exception());
    }
    if (!is_stopping()) return;
    for (const std::unique_ptr<Target>& target : targets_) target->interrupt();
  }

  void watch() {
    std::unique_lock lock(mutex_);
    Report so_far = report_;
    lock.unlock();
    so_far.seconds = elapsed().count();
    if (plan_.watch) plan_.watch(so_far);
  }

  // Once it is stopping, what targets throw is the result of being interrupted.
  void stop_for(const std::exception_ptr& error) {
    const std::lock_guard lock(mutex_);
    if (is_stopping()) return;
    error_ = error;
    has_error_ = true;
  }

  bool is_stopping() const { return has_error_ || StopSignals::received() != nullptr; }
  Seconds elapsed() const { return Clock::now() - start_; }
  bool has_time() const { return !plan_.time || elapsed() < *plan_.time; }

  void load(Target& target) {
    const Identity identity = target.load();
    const std::lock_guard lock(mutex_);
    if (!report_.backend.empty() && identity.backend != report_.backend) {
      throw std::system_error(std::make_error_code(std::errc::device_or_resource_busy),
                              "only some of the jobs got a GPU; use fewer --jobs");
    }
    report_.backend = identity.backend;
    report_.device = identity.device;
    identity_ = identity;
    for (const std::string& situation : identity.situations) report_.reached[situation];
  }

  // None if the campaign is stopping: the signal may have reached the subject too.
  std::optional<Verdict> attempt(Target& target, const Trial& trial, Seconds timeout) {
    try {
      Verdict verdict = target.run(trial, timeout);
      if (!is_stopping()) return verdict;
    } catch (...) {
      stop_for(std::current_exception());
    }
    return {};
  }

  void replay_stored(Target& target) {
    for (size_t at = next_stored_++; at < stored_.size() && has_time(); at = next_stored_++) {
      const Trial trial{{}, files::read_text(stored_[at]), stored_[at]};
      std::optional<Verdict> verdict = attempt(target, trial, plan_.timeout);
      if (!verdict) return;
      if (verdict->failure) {
        record(target, trial, std::move(*verdict->failure), stored_[at]);
      } else {
        corpus_->learn(*verdict);
        corpus_->add_parent(stored_[at]);
      }
      const std::lock_guard lock(mutex_);
      ++report_.corpus.replayed;
    }
  }

  // The place of the next history among this shard's.
  std::optional<int64_t> take_turn() {
    const std::lock_guard lock(mutex_);
    const bool is_spent = (plan_.histories && index_of(next_turn_) >= *plan_.histories) ||
                          (plan_.operations && report_.operations >= *plan_.operations) ||
                          (next_turn_ > 0 && !has_time());
    return is_spent || is_stopping() ? std::nullopt : std::optional(next_turn_++);
  }

  int64_t index_of(int64_t turn) const {
    return turn * plan_.shard.count + plan_.shard.remainder();
  }

  void search(Target& target) {
    while (const std::optional<int64_t> turn = take_turn()) {
      const int64_t index = index_of(*turn);
      Trial trial{index};
      if (corpus_ && (*turn + 1) % kHistoriesPerMutant == 0) {
        if (const auto parent = corpus_->parent(index)) trial.text = target.mutate(*parent, index);
      }
      std::optional<Verdict> verdict = attempt(target, trial, plan_.timeout);
      if (!verdict) return;
      count(trial, *verdict);
      if (verdict->failure) {
        record(target, trial, std::move(*verdict->failure),
               trial.text ? "a mutant" : StrCat("history ", index + 1, " of seed ", plan_.seed));
      } else if (corpus_ && corpus_->learn(*verdict)) {
        const auto file = keep("history", trial.text ? *trial.text : target.generate(index));
        if (file) corpus_->add_parent(*file);
      }
    }
  }

  void count(const Trial& trial, const Verdict& verdict) {
    const std::lock_guard lock(mutex_);
    ++report_.histories;
    report_.operations += verdict.operations;
    report_.corpus.mutated += trial.text ? 1 : 0;
    for (const auto& [situation, count] : verdict.reached) report_.reached[situation] += count;
    has_worked_ = has_worked_ || !verdict.is_idle;
    if (!has_worked_ && report_.histories == kMostIdleHistories) {
      throw files::InputError(StrCat(plan_.subject, " let no token run in ", kMostIdleHistories,
                                     " histories, so nothing was checked"));
    }
  }

  // A full disk costs the corpus its news, but does not end the night.
  std::optional<std::string> keep(const std::string& label, const std::string& history) {
    try {
      std::string file = corpus_->save(label, history);
      const std::lock_guard lock(mutex_);
      report_.corpus.added += std::ranges::binary_search(stored_, file) ? 0 : 1;
      return file;
    } catch (const std::system_error& error) {
      const std::lock_guard lock(mutex_);
      report_.note_problem(StrCat("cannot add to ", plan_.corpus, ": ", error.code().message()));
      return {};
    }
  }

  void record(Target& target, const Trial& trial, Failure failure, std::string origin) {
    const std::string cause = failure.cause;
    std::unique_lock lock(mutex_);
    if (report_.find(cause) == nullptr) {
      // In the report at once, in case the shrinking is never finished.
      report_.groups.push_back({failure, origin, replay_flags(identity_, failure, plan_.timeout),
                                "", 0, plan_.known.contains(failure)});
    }
    ++report_.find(cause)->count;
    Shrinking& state = shrinking_[cause];
    const bool is_done =
        state.turns > 0 && (report_.find(cause)->shortest.operations <= kShortEnough);
    if (is_done || state.is_under_way || state.turns == kMostShrinkTurns) return;
    const bool is_first = state.turns++ == 0;
    const Seconds time = plan_.shrink_time - state.spent;
    state.is_under_way = true;
    lock.unlock();

    const Clock::time_point start = Clock::now();
    failure = shrunk(target, trial, std::move(failure), time, origin);
    const std::string page = picture_of(target, failure);

    lock.lock();
    state.is_under_way = false;
    state.spent += Clock::now() - start;
    Group& group = *report_.find(cause);
    if (!is_first && failure.operations >= group.shortest.operations) return;
    group.shortest = failure;
    group.origin = std::move(origin);
    save_failure(group, page, plan_.out, report_);
    lock.unlock();
    if (corpus_) keep(failure.invariant, failure.history);
  }

  // Empty if the campaign is stopping, which must not cost it the history.
  std::string picture_of(Target& target, const Failure& failure) {
    try {
      if (!is_stopping()) return target.picture(failure.history, failure, plan_.timeout);
    } catch (...) {
      stop_for(std::current_exception());
    }
    return "";
  }

  // Adds to `origin` how it went.
  Failure shrunk(Target& target, const Trial& trial, Failure first, Seconds time,
                 std::string& origin) {
    if (time <= Seconds::zero()) return first;
    const auto fails_alike = [&](const std::string& history, Seconds timeout) {
      std::optional<Verdict> verdict = attempt(target, {trial.index, history}, timeout);
      const bool is_alike = verdict && verdict->failure && verdict->failure->cause == first.cause;
      return is_alike ? std::move(verdict->failure) : std::nullopt;
    };
    // Every step of a hang's shrinking waits, so those wait less, and only the result in full.
    const Seconds patience =
        first.is_hang() ? std::min(plan_.timeout, std::max(plan_.timeout / 50, Seconds(0.2)))
                        : plan_.timeout;
    const Clock::time_point start = Clock::now();
    std::optional<Failure> best = fails_alike(first.history, patience);
    if (!best && !is_stopping()) absl::StrAppend(&origin, ", which passed when it was run again");
    if (!best) return first;
    target.shrink(
        first.history,
        [&](const std::string& history) -> std::optional<int64_t> {
          std::optional<Failure> again = fails_alike(history, patience);
          if (!again) return {};
          best = std::move(again);
          return best->operations;
        },
        [&] { return !is_stopping() && Clock::now() - start < time; });
    if (patience < plan_.timeout) best = fails_alike(best->history, plan_.timeout);
    if (best && best->operations < first.operations)
      absl::StrAppend(&origin, ", shrunk from ", first.operations, " operations");
    return best.value_or(first);
  }

  struct Shrinking {
    int32_t turns = 0;
    Seconds spent{0};  // A cause's turns share its time.
    bool is_under_way = false;
  };

  const Plan& plan_;
  const std::span<const std::unique_ptr<Target>> targets_;
  std::optional<Corpus> corpus_;
  std::vector<std::string> stored_;
  Clock::time_point start_ = Clock::now();
  std::atomic<size_t> next_stored_ = 0;
  std::atomic<bool> has_error_ = false;

  std::mutex mutex_;  // For all below.
  Report report_{.subject = plan_.subject, .seed = plan_.seed, .shard = plan_.shard};
  Identity identity_;
  std::map<std::string, Shrinking> shrinking_;
  int64_t next_turn_ = 0;
  bool has_worked_ = false;
  std::exception_ptr error_;
};

}  // namespace

Outcome run(const Plan& plan, std::span<const std::unique_ptr<Target>> targets) {
  return Campaign(plan, targets).finish();
}

}  // namespace kvproof::campaigns
