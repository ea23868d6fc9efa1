// What happened in a run, for its report.
#pragma once

#include <string>

#include "properties/manager/history.h"
#include "properties/manager/worker.h"

namespace kvproof::managers {

class Story {
 public:
  // Only a short history is worth telling.
  explicit Story(const History& history) : is_told_(history.operations.size() <= 40) {}

  void begin(std::string label) { label_ = std::move(label); }
  template <class... Pieces>
  void tell(const Pieces&... pieces) {
    if (is_told_) add_line(absl::StrCat(pieces...));
  }
  void tell_arrival(const Arrive& arrive);
  void tell_row(const Row& row, const Worker::Placement& placement, const Declaration& declaration);

  void end() { is_told_ = false; }
  const std::string& text() const { return text_; }

 private:
  void add_line(const std::string& line);

  bool is_told_;
  int32_t lines_ = 0;
  std::string label_;  // Of the next line.
  std::string text_;
};

}  // namespace kvproof::managers
