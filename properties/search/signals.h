// Turns SIGINT and SIGTERM into a request to stop, so that the report is still written.
#pragma once

#include <array>
#include <csignal>

namespace kvproof::campaigns {

// While one lives. A limit on the size of files also gives an error, rather than SIGXFSZ.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  // "SIGINT", "SIGTERM", or null if none has come.
  static const char* received();

 private:
  std::array<struct sigaction, 3> earlier_{};
};

}  // namespace kvproof::campaigns
