// A clock, and one line on a terminal that is rewritten as work goes on and erased at the end.
#pragma once

#include <ostream>
#include <string>

#include "properties/search/verdict.h"

namespace kvproof::search {

class Progress {
 public:
  // Without a terminal it is only a clock.
  explicit Progress(std::ostream* terminal) : terminal_(terminal) {}
  ~Progress() { erase(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  double seconds() const { return Seconds(Clock::now() - start_).count(); }
  void show(const std::string& text);
  void erase();

 private:
  std::ostream* terminal_;
  Clock::time_point start_ = Clock::now();
  double shown_at_ = 0;
};

}  // namespace kvproof::search
