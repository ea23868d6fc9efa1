// Turns SIGHUP, SIGINT and SIGTERM into a request to stop, so that the report is still written.
#pragma once

#include <array>
#include <csignal>

namespace kvproof::search {

// While one lives. A worker that is gone, or a limit on the size of files, also gives an error
// rather than a signal.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  // The name of the last one, or null if none has come.
  static const char* received();

 private:
  std::array<struct sigaction, 5> earlier_{};
};

}  // namespace kvproof::search
