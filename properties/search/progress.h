// A clock, and one line on a terminal that is rewritten as work goes on and erased at the end. A
// log gets that line once a minute.
#pragma once

#include <ostream>
#include <string>

#include "properties/search/verdict.h"

namespace kvproof::search {

class Progress {
 public:
  // Without a stream it is only a clock.
  explicit Progress(std::ostream* out, bool is_terminal = true,
                    Seconds time_between_lines = Seconds(60))
      : out_(out),
        is_terminal_(is_terminal),
        pause_(is_terminal ? 0.1 : time_between_lines.count()) {}
  ~Progress() { erase(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  double seconds() const { return Seconds(Clock::now() - start_).count(); }
  // Whether `show` would show anything now.
  bool is_due() const { return out_ != nullptr && seconds() - shown_at_ >= pause_; }
  void show(const std::string& text);
  void erase();

 private:
  std::ostream* out_;
  bool is_terminal_;
  double pause_;
  Clock::time_point start_ = Clock::now();
  double shown_at_ = 0;
};

}  // namespace kvproof::search
