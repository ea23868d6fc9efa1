// A broken rule. Every judge gives this struct, and every report is written from it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kvproof::search {

// One line of what happened on the way to a failure.
struct StoryLine {
  int64_t operation = 0;  // The one that it is about, from 1. Zero for what follows the last.
  std::string text;

  friend bool operator==(const StoryLine&, const StoryLine&) = default;
};

// What a device did meanwhile. Its time is counted in turns of the subject's loop, from 0.
struct Timeline {
  struct Work {
    std::string stream;
    std::string text;
    int64_t first_turn = 0;
    int64_t last_turn = -1;  // In which the host learnt that it was done. Negative if it never did.
    bool is_blamed = false;

    friend bool operator==(const Work&, const Work&) = default;
  };

  std::vector<StoryLine> turns;
  std::vector<Work> works;

  friend bool operator==(const Timeline&, const Timeline&) = default;
};

struct Failure {
  std::string rule;
  std::string detail;      // For people: where, and what was expected and found.
  int64_t operations = 0;  // Those that ran, with the one that fails.
  // What tells two bugs apart that break one rule, such as a group or a line of the subject. It
  // stays the same while a case shrinks.
  std::string place;
  // Of an exception, a crash or a hang: its kind, as in "KeyError in admit" or "hang".
  std::string trouble;
  bool is_fatal = false;  // The process in which it happened can run nothing more.
  std::vector<StoryLine> story;
  Timeline timeline;

  // As in "MGR-4" or "MGR-10: hang".
  std::string cause() const { return trouble.empty() ? rule : rule + ": " + trouble; }
  // As in "MGR-4 @ group window". Failures with one name are one finding.
  std::string name() const { return place.empty() ? cause() : cause() + " @ " + place; }

  friend bool operator==(const Failure&, const Failure&) = default;
};

inline constexpr char kHang[] = "hang";

}  // namespace kvproof::search
