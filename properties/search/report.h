// What a search, or several together, has found and covered.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "properties/search/domain.h"

namespace kvproof::search {

// Takes the cases whose index leaves the same remainder as `number`, so shards may be numbered
// from 0 or from 1.
struct Shard {
  int32_t number = 0;
  int32_t count = 1;

  int32_t remainder() const { return number % count; }
  std::string text() const;
  // From "I/N".
  static std::optional<Shard> parse(const std::string& text);

  friend bool operator==(const Shard&, const Shard&) = default;
};

// The failures that have one name, and the shortest of them.
struct Finding {
  Failure failure;
  std::string history;  // Its case, as a file holds it.
  std::string text;     // For people.
  std::string origin;   // As in "history 7 of seed 1, shrunk from 90 operations".
  std::vector<std::string> replay_flags;
  std::string file;     // Empty if it is not saved.
  std::string picture;  // Its file, likewise.
  int64_t count = 0;
  bool is_known = false;

  friend bool operator==(const Finding&, const Finding&) = default;
};

struct CorpusCounts {
  int64_t replayed = 0;  // These are not among a report's histories.
  int64_t mutated = 0;
  int64_t added = 0;

  friend bool operator==(const CorpusCounts&, const CorpusCounts&) = default;
};

// What tells the report of one run from that of another.
struct Run {
  uint64_t id = 0;
  int64_t started = 0;  // In seconds since 1970.
  bool is_seed_drawn = false;
  std::string settings;

  friend bool operator==(const Run&, const Run&) = default;
};

struct Report {
  std::string subject;
  Nouns nouns;
  std::string backend;
  std::string device;
  std::optional<EngineName> engine;
  std::optional<uint64_t> seed;
  std::optional<Shard> shard;  // None once merged.
  std::optional<Run> run;      // Likewise, and in a report of the first release.

  int64_t histories = 0;  // Cases of any kind.
  int64_t checked = 0;    // Those in which something held, with those of the corpus.
  int64_t operations = 0;
  double seconds = 0;
  Counts reached;  // Has every situation that applies.
  Counts sizes;
  CorpusCounts corpus;
  std::vector<std::string> not_checked;
  std::vector<std::string> remarks;

  std::vector<Finding> findings;
  // What was asked for and not reached. Each is a problem too, unless there is a new failure.
  std::vector<std::string> shortfalls;
  // Why it is no pass, even without a failure.
  std::vector<std::string> problems;

  // Null if there is none.
  Finding* find(const Failure& failure);
  // The first that is not known. Null if there is none.
  const Finding* new_finding() const;
  void note_problem(const std::string& problem);

  friend bool operator==(const Report&, const Report&) = default;
};

// Saves the finding's case in the folder, and beside it the page, if there is one. Should that
// fail, it is a problem of the report's.
void save_finding(Finding& finding, const std::string& page, const std::string& folder,
                  Report& report);

}  // namespace kvproof::search
