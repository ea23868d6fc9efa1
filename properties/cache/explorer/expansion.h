// Tries every operation in one state, and checks every invariant. A manager cannot be copied, so a
// state is the path to it, which is run again for each operation that changes something.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "properties/cache/checker.h"
#include "properties/cache/counterexample.h"
#include "properties/cache/explorer/alphabet.h"

namespace kvproof::explorer {

// What all states of a search share. The config has deep checks and events on.
struct Setting {
  Config config;
  std::vector<Letter> alphabet;
  properties::Implementation implementation;
};

// Places in the alphabet.
using Path = std::vector<int32_t>;

struct Successor {
  int32_t letter = 0;
  std::string key;
};

struct Expansion {
  int64_t transitions = 0;
  int64_t device_runs = 0;
  properties::Reached reached;
  std::vector<Successor> successors;
  // With this, the rest is incomplete.
  std::optional<properties::Counterexample> counterexample;
  // The shortest that goes on past an operation that passed, to read what it left in memory.
  std::optional<properties::Counterexample> failed_read_back;
};

// Replaces `best` if it is none, or longer, and says whether it did.
bool keep_shorter(std::optional<properties::Counterexample>& best,
                  std::optional<properties::Counterexample> other);

properties::History history_of(const Setting& setting, const Path& path);

// Each operation of the path must have passed its checks.
Expansion expand(const Setting& setting, const Path& path);

}  // namespace kvproof::explorer
