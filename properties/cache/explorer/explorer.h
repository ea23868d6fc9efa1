// Visits every state that the model and a manager reach together, breadth first, in several spaces
// at once. docs/exploring.md says what a complete search does and does not show.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "properties/cache/checker.h"
#include "properties/cache/counterexample.h"
#include "properties/cache/explorer/space.h"

namespace kvproof::explorer {

inline constexpr int64_t kDefaultMaxStates = 5'000'000;

struct Exploration {
  std::vector<Space> spaces;  // None may have a flaw.
  properties::Implementation implementation = properties::shipped_implementation();
  int32_t jobs = 1;
  int64_t max_states = kDefaultMaxStates;  // Of all spaces together.
  std::optional<search::Seconds> time;
  // These two are called on the caller's thread: now and then, and with the way to each new state.
  std::function<void(int64_t states, int32_t depth)> progress;
  std::function<void(const properties::History&)> visit;
};

// How far the search of one space got.
struct Coverage {
  int64_t states = 0;
  int64_t transitions = 0;
  int64_t device_runs = 0;
  int32_t depth = 0;      // Every history of up to so many operations is covered.
  bool complete = false;  // No operation leads to a new state, so longer ones are too.
};

enum class Ending : uint8_t { kComplete, kFailure, kOutOfStates, kOutOfTime };

struct Explored {
  Ending ending = Ending::kComplete;
  std::vector<Coverage> spaces;
  properties::Reached reached;  // By operations that were not refused. No feature is counted.
  std::optional<properties::Counterexample> counterexample;
  size_t failed_space = 0;
};

// Unless time runs out, the result does not depend on the number of jobs.
Explored explore(const Exploration& exploration);

}  // namespace kvproof::explorer
