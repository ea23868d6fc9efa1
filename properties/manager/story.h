// What happened in a run, for its report.
#pragma once

#include <string>
#include <vector>

#include "properties/manager/history.h"
#include "properties/manager/worker.h"

namespace kvproof::managers {

class Story {
 public:
  // Only a short history is worth telling.
  explicit Story(const History& history)
      : is_told_(std::ssize(history.operations) <= kMostToldOperations) {}

  // For a run whose own story died with its process: what was asked in the last of so many
  // operations.
  static std::vector<search::StoryLine> of_wishes(const History& history, int64_t operations);

  // Zero for what follows the last.
  void begin(int64_t operation) { operation_ = operation; }
  template <class... Pieces>
  void tell(const Pieces&... pieces) {
    if (is_told_ && !is_muted_) add_line(absl::StrCat(pieces...));
  }
  void tell_arrival(const Arrive& arrive);
  void tell_row(const Row& row, const Worker::Placement& placement, const Declaration& declaration);

  // Leaves out all but rows, while steps have nothing to tell.
  void mute(bool is_muted) { is_muted_ = is_muted; }
  void end() { is_told_ = false; }
  bool is_whole() const { return !lines_.empty() && lines_.size() <= kMostLines; }
  const std::vector<search::StoryLine>& lines() const { return lines_; }

 private:
  static constexpr int64_t kMostToldOperations = 40;
  static constexpr size_t kMostLines = 120;

  void add_line(const std::string& line);

  bool is_told_;
  bool is_muted_ = false;
  int64_t operation_ = 0;
  std::vector<search::StoryLine> lines_;
};

// With the number of each operation beside its first line.
std::string story_lines(const std::vector<search::StoryLine>& story);

}  // namespace kvproof::managers
