// Runs one history on a new manager.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "properties/manager/history.h"

namespace kvproof::managers {

struct Verdict {
  std::string rule;  // Empty if none is broken.
  std::string call;  // The adapter's method that threw, if any.
  std::string detail;
  std::string story;
  int64_t stop = 0;  // The operations of the history that ran.
  std::map<std::string, int64_t> reached;
  std::map<std::string, int64_t> totals;  // By the names below.
};

inline constexpr char kOperations[] = "operations";
inline constexpr char kComputedTokens[] = "computed tokens";
inline constexpr char kPromisedTokens[] = "promised tokens";
inline constexpr char kKeptTokens[] = "promised tokens that were hit";
// These three are peaks rather than sums.
inline constexpr char kLongestContext[] = "longest context";
inline constexpr char kMostRunning[] = "most running";
inline constexpr char kBlocksWritten[] = "blocks written";

Verdict run_history(const Factory& factory, const History& history);

}  // namespace kvproof::managers
