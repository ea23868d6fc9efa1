#include "properties/search/together.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

namespace kvproof::search {

std::vector<Verdict> share_out(std::span<const Trial> trials, int32_t threads, size_t most_at_once,
                               const RunSome& run) {
  const Clock::time_point start = Clock::now();
  const size_t at_once = std::clamp<size_t>(trials.size() / threads, 1, most_at_once);
  std::vector<std::optional<Verdict>> slots(trials.size());
  std::atomic<size_t> next = 0;
  std::atomic<size_t> wanted = trials.size();  // Goes down at a failure.
  const auto is_wanted = [&](size_t at) {
    return at < wanted &&
           (at == 0 || !trials[at].time_left || Clock::now() - start < *trials[at].time_left);
  };
  const auto work = [&](int32_t thread) {
    for (size_t at = next.fetch_add(at_once); is_wanted(at); at = next.fetch_add(at_once)) {
      for (const size_t end = std::min(at + at_once, trials.size()); at < end && is_wanted(at);) {
        for (Verdict& verdict : run(thread, trials.subspan(at, end - at))) {
          if (verdict.failure) wanted = std::min<size_t>(wanted, at + 1);
          slots[at++] = std::move(verdict);
        }
      }
    }
  };
  std::vector<std::future<void>> others;
  for (int32_t thread = 1; thread < threads && thread * at_once < trials.size(); ++thread)
    others.push_back(std::async(std::launch::async, work, thread));
  work(0);
  for (std::future<void>& other : others) other.get();

  // After a fatal failure nothing can run again, so it must not wait behind a gap.
  const auto is_fatal = [](const auto& one) {
    return one && one->failure && one->failure->is_fatal;
  };
  if (const auto fatal = std::ranges::find_if(slots, is_fatal); fatal != slots.end())
    return {std::move(**fatal)};
  const bool has_failure =
      std::ranges::any_of(slots, [](const auto& one) { return one && one->failure; });
  std::vector<Verdict> verdicts;
  for (size_t at = 0; at < slots.size(); ++at) {
    // One thread may have run out of time before another failed.
    if (!slots[at] && has_failure) slots[at] = std::move(run(0, trials.subspan(at, 1))[0]);
    if (!slots[at] || verdicts.emplace_back(std::move(*slots[at])).failure) break;
  }
  return verdicts;
}

std::vector<Verdict> AnyDomain::run_together(std::span<const Trial> trials, int32_t /*threads*/) {
  return share_out(trials, 1, 1, [&](int32_t /*thread*/, std::span<const Trial> one) {
    return std::vector{run_trial(one[0])};
  });
}

std::vector<Verdict> run_batch(AnyDomain& domain, const Batch& batch) {
  std::vector<Verdict> verdicts = domain.run_together(batch.trials, batch.threads);
  int64_t operations = 0;
  for (size_t at = 0; at < verdicts.size(); ++at) {
    Verdict& verdict = verdicts[at];
    if (at > 0 && !batch.keeps_coverage_apart) {
      add_each(verdicts[0].reached, std::exchange(verdict.reached, {}));
      raise_each(verdicts[0].sizes, std::exchange(verdict.sizes, {}));
      add_each(verdicts[0].totals, std::exchange(verdict.totals, {}));
    }
    operations += verdict.operations;
    if (batch.operations && operations >= *batch.operations) verdicts.resize(at + 1);
  }
  return verdicts;
}

}  // namespace kvproof::search
