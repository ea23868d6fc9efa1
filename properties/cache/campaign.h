// Checks random histories until a budget is spent or one fails, and shrinks that one.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "properties/cache/checker.h"

namespace kvproof::properties {

using Seconds = std::chrono::duration<double>;

struct Campaign {
  uint64_t seed = 0;
  std::optional<Config> layout;      // Without one, each history draws its own.
  std::optional<Features> features;  // Likewise.
  Implementation implementation = shipped_implementation();
  kernels::Backend backend = kernels::Backend::kCpu;
  int32_t jobs = 1;
  // It ends at the first of these that is set and reached.
  std::optional<int64_t> histories;
  std::optional<int64_t> operations;
  std::optional<Seconds> time;
  Seconds shrink_time{30};
  // Called now and then with the histories and operations so far, by one thread at a time.
  std::function<void(int64_t, int64_t)> progress;
  // Ends the search or the shrinking as if its time were up. Called by every thread.
  std::function<bool()> is_stopped = [] { return false; };
};

struct Counterexample {
  History history;
  Failure failure;
  int64_t unshrunk_operations = 0;
};

struct Findings {
  int64_t histories = 0;
  int64_t operations = 0;
  Reached reached;
  std::optional<Counterexample> counterexample;
};

// The cpu backend takes turns at 32 and 64 lanes. Shrinking starts from the first history that
// fails, so the number of jobs does not change the counterexample.
Findings run_campaign(const Campaign& campaign);

// The smallest history found in time that breaks the same invariant.
Counterexample shrink_failure(
    const History& history, const Failure& failure, const Implementation& implementation,
    kernels::Device& device, Seconds time,
    const std::function<bool()>& is_stopped = [] { return false; });

}  // namespace kvproof::properties
