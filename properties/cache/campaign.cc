#include "properties/cache/campaign.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <limits>
#include <mutex>
#include <utility>
#include <vector>

#include "properties/histories/generator.h"
#include "properties/histories/shrinker.h"

namespace kvproof::properties {
namespace {

using Clock = std::chrono::steady_clock;

int32_t lanes_of_history(int64_t index) { return index % 2 == 0 ? 32 : 64; }

class Search {
 public:
  explicit Search(const Campaign& campaign) : campaign_(campaign) {}

  Findings finish() {
    std::vector<std::future<void>> workers(
        std::min<int64_t>(campaign_.jobs, campaign_.histories.value_or(campaign_.jobs)));
    or_stop_all([&] {
      for (std::future<void>& worker : workers) {
        worker = std::async(std::launch::async, [this] { or_stop_all([this] { work(); }); });
      }
    });
    for (std::future<void>& worker : workers) worker.get();
    if (auto& found = findings_.counterexample) {
      found->history.operations.resize(found->failure.operations);
      if (campaign_.shrink_time > Seconds::zero()) shrink_counterexample(*found);
    }
    return findings_;
  }

 private:
  // Shrinking can stall in a local minimum. Where failures are common, the next few get a turn.
  void shrink_counterexample(Counterexample& best) const {
    constexpr int64_t kShortEnough = 10;
    constexpr int32_t kMostTurns = 4;
    const Clock::time_point start = Clock::now();
    const auto time_left = [&] { return campaign_.shrink_time - Seconds(Clock::now() - start); };
    const int64_t last = failed_index_ + std::min<int64_t>(4 * failed_index_ + 200, 2000);
    int32_t turns = 0;
    for (int64_t index = failed_index_; index <= last && turns < kMostTurns; ++index) {
      const auto device = kernels::open_device(campaign_.backend, lanes_of_history(index));
      const History history =
          generate_history(campaign_.seed, index, campaign_.layout, campaign_.features);
      const std::optional<Failure> failure =
          turns == 0 ? best.failure
                     : check_history(history, campaign_.implementation, *device).failure;
      if (failure) {
        Counterexample shrunk = shrink_failure(history, *failure, campaign_.implementation, *device,
                                               time_left(), campaign_.is_stopped);
        if (turns++ == 0 || shrunk.failure.operations < best.failure.operations) {
          best = std::move(shrunk);
        }
      }
      if (best.failure.operations <= kShortEnough || campaign_.is_stopped() ||
          time_left() < campaign_.shrink_time * 0.9) {
        return;
      }
    }
  }

  void or_stop_all(const std::function<void()>& action) {
    try {
      action();
    } catch (...) {
      failed_index_ = -1;
      throw;
    }
  }

  void work() {
    const std::array devices = {kernels::open_device(campaign_.backend, lanes_of_history(0)),
                                kernels::open_device(campaign_.backend, lanes_of_history(1))};
    while (const std::optional<int64_t> next = take_index()) {
      const int64_t index = *next;
      History history =
          generate_history(campaign_.seed, index, campaign_.layout, campaign_.features);
      const auto goes_on = [&](const Operation&, const Checker&) {
        return has_time() && index < failed_index_;
      };
      Verdict verdict =
          check_history(history, campaign_.implementation, *devices[index % 2], goes_on);

      const std::lock_guard lock(mutex_);
      ++findings_.histories;
      findings_.operations += verdict.operations;
      findings_.reached += verdict.reached;
      if (verdict.failure && index < failed_index_) {
        failed_index_ = index;
        findings_.counterexample = {std::move(history), std::move(*verdict.failure)};
      }
      if (campaign_.progress) campaign_.progress(findings_.histories, findings_.operations);
    }
  }

  std::optional<int64_t> take_index() {
    const std::lock_guard lock(mutex_);
    const bool spent = (campaign_.histories && next_index_ >= *campaign_.histories) ||
                       (campaign_.operations && findings_.operations >= *campaign_.operations);
    if (spent || next_index_ > failed_index_ || (next_index_ > 0 && !has_time())) return {};
    return next_index_++;
  }

  bool has_time() const {
    return !campaign_.is_stopped() && (!campaign_.time || Clock::now() - start_ < *campaign_.time);
  }

  const Campaign& campaign_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<int64_t> failed_index_ = std::numeric_limits<int64_t>::max();
  std::mutex mutex_;
  int64_t next_index_ = 0;
  Findings findings_;
};

}  // namespace

Findings run_campaign(const Campaign& campaign) { return Search(campaign).finish(); }

Counterexample shrink_failure(const History& history, const Failure& failure,
                              const Implementation& implementation, kernels::Device& device,
                              Seconds time, const std::function<bool()>& is_stopped) {
  Counterexample smallest{history, failure, failure.operations};
  if (history.queue.depth > 0) {
    // Unless it is a race, it is seen sooner and more plainly with nothing queued.
    const History plain{history.config, history.operations};
    if (const std::optional<Failure> again = check_history(plain, implementation, device).failure) {
      return shrink_failure(plain, *again, implementation, device, time, is_stopped);
    }
  }
  smallest.history.operations.resize(failure.operations);
  // The shrinker keeps every candidate that fails, so the last failure is that of its result.
  const auto fails_after = [&](const History& candidate) -> std::optional<int64_t> {
    const std::optional<Failure> again = check_history(candidate, implementation, device).failure;
    if (!again || again->rule != failure.rule) return {};
    smallest.failure = *again;
    return again->operations;
  };
  const Clock::time_point start = Clock::now();
  smallest.history = shrink(smallest.history, fails_after,
                            [&] { return Clock::now() - start < time && !is_stopped(); });
  return smallest;
}

}  // namespace kvproof::properties
