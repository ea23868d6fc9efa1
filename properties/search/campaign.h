// A night of fuzzing: replays a corpus, runs new and mutated histories until the budget is spent,
// and shrinks one failure for each cause.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "properties/search/known_failures.h"
#include "properties/search/report.h"
#include "properties/search/target.h"

namespace kvproof::campaigns {

struct Plan {
  std::string subject;
  uint64_t seed = 0;
  Shard shard;
  // It ends at the first of these that is set and reached.
  std::optional<int64_t> histories;  // Of all shards together.
  std::optional<int64_t> operations;
  std::optional<Seconds> time;  // From when the subject is loaded.
  Seconds timeout{60};          // For one history.
  Seconds shrink_time{30};
  std::string corpus;  // Empty for none.
  std::string out;
  KnownFailures known;
  // Called before the start and then ten times a second, on the calling thread.
  std::function<void(const Report&)> watch;
};

struct Outcome {
  Report report;
  std::exception_ptr error;  // What a target threw, if that ended it.
};

// Each target gets a thread. It stops soon after StopSignals has received one.
Outcome run(const Plan& plan, std::span<const std::unique_ptr<Target>> targets);

}  // namespace kvproof::campaigns
