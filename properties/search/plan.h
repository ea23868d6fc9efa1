// What a search is asked to do.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "properties/search/known_failures.h"
#include "properties/search/report.h"

namespace kvproof::search {

// A case to run in place of all others.
struct Given {
  std::string name;
  std::string text;
  bool is_file = true;  // Then `name` is its path, and a failure is neither shrunk nor saved.
};

struct Plan {
  uint64_t seed = 0;
  bool is_seed_drawn = false;
  Shard shard;
  // The random cases end at the first of these that is set and reached.
  std::optional<int64_t> histories;  // Of all shards together.
  std::optional<int64_t> operations;
  std::optional<Seconds> time;  // From when the subject is loaded.
  std::optional<Given> given;

  // Otherwise it passes over known failures and ends at the first new one. That is the one with the
  // lowest index, so the number of jobs does not change it.
  bool keeps_going = false;
  KnownFailures known;
  Seconds timeout{60};  // For one operation in a worker.
  Seconds shrink_time{30};
  // Shrinking can stall in a local minimum, so a finding gets a few turns while its best is long.
  int32_t shrink_turns = 4;
  std::string corpus;  // Empty for none.
  std::string out;     // Likewise.

  // For a subject that takes threads in the place of jobs. Without it, as many as there are jobs.
  std::optional<int32_t> threads;
  // Otherwise each job gets a thread. There must be just one job.
  bool stays_on_this_thread = false;
  // Called on this thread, before the start and then up to ten times a second.
  std::function<void(const Report&)> watch;

  bool replays() const { return given && given->is_file; }
};

}  // namespace kvproof::search
