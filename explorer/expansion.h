// Tries every operation in one state, on the model and the manager, and checks the manager's
// invariants. A manager cannot be copied, so a state is the path to it, which is run again for each
// operation that changes something.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "explorer/alphabet.h"
#include "properties/campaign.h"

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
  std::string device_work;  // The commands, ids and all. Empty if there are none.
};

struct Expansion {
  int64_t transitions = 0;
  std::vector<Successor> successors;
  std::optional<properties::Counterexample> counterexample;
};

properties::History history_of(const Setting& setting, const Path& path);

// Each operation of the path must have passed its checks.
Expansion expand(const Setting& setting, const Path& path);

// With every check on, on the cpu backend.
properties::Verdict run_on_device(const Setting& setting, const Path& path);

}  // namespace kvproof::explorer
