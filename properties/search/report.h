// What a campaign, or several together, has found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "properties/search/target.h"

namespace kvproof::campaigns {

// Takes the histories whose index leaves the same remainder as `number`, so shards may be numbered
// from 0 or from 1.
struct Shard {
  int32_t number = 0;
  int32_t count = 1;

  int32_t remainder() const { return number % count; }
  std::string text() const;
  // From "I/N".
  static std::optional<Shard> parse(const std::string& text);
};

// The failures that have one cause.
struct Group {
  Failure shortest;
  std::string origin;  // As in "history 7 of seed 1, shrunk from 90 operations".
  std::string replay_flags;
  std::string file;  // Empty if it is not saved.
  int64_t count = 0;
  bool is_known = false;
  std::string picture;  // Its file, likewise.
};

struct CorpusCounts {
  int64_t replayed = 0;  // These are in no other count.
  int64_t mutated = 0;
  int64_t added = 0;
};

struct Report {
  std::string subject;
  std::string backend;
  std::string device;
  std::optional<uint64_t> seed;
  std::optional<Shard> shard;  // None once merged.
  int64_t histories = 0;
  int64_t operations = 0;
  double seconds = 0;
  Counts reached;
  CorpusCounts corpus;
  std::vector<Group> groups;
  // Why the run is not the whole one that was asked for.
  std::vector<std::string> problems;

  // Null if there is none.
  Group* find(const std::string& cause);
  bool has_new_failure() const;
  void note_problem(const std::string& problem);
};

// Saves the group's history in the folder, and beside it the page, if there is one. Should that
// fail, it is a problem of the report's.
void save_failure(Group& group, const std::string& page, const std::string& folder, Report& report);

// An exception, a crash or a hang is replayed in a worker, as it was found.
std::string replay_flags(const Identity& identity, const Failure& failure, Seconds timeout);

// With its count and its replay command.
std::string words(const Group& group);

}  // namespace kvproof::campaigns
