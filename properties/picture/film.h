// A history as a page shows it. The cache's state is a map from keys to JSON, and each frame has
// only what its operation changed, so a long context costs its size once.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kvproof/config.h"

namespace kvproof::picture {

// By key, as JSON text. "null" removes the key.
using Changes = std::map<std::string, std::string>;

struct Frame {
  int64_t number = 0;  // Of the operation, from 1.
  std::string operation;
  std::string result;
  Changes changes;
};

// One way in which the subject is not as the model says.
struct Difference {
  std::vector<std::string> targets;  // What to mark, as sections.js names it.
  std::string place;
  std::string expected;
  std::string found;
};

class Film {
 public:
  // Past a limit, the earliest frames give way, and their changes become the start.
  void add(Frame frame);

  void start_with(const std::string& key, std::string value) { start_[key] = std::move(value); }

  const Changes& start() const { return start_; }
  const std::deque<Frame>& frames() const { return frames_; }

  std::string subject;
  std::string invariant;  // Empty if nothing fails.
  std::string statement;
  std::string detail;
  std::optional<Config> config;         // None for a subject whose state cannot be seen.
  bool is_from_outside = false;         // Then it has tables and pools, but no tree.
  std::vector<Difference> differences;  // After the last frame, and the first one first.

 private:
  Changes start_;
  std::deque<Frame> frames_;
  size_t bytes_ = 0;
};

// One page, which needs no other file.
std::string to_html(const Film& film);

}  // namespace kvproof::picture
