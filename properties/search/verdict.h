// One run of a subject on one case: what is asked, and what comes of it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "properties/search/failure.h"

namespace kvproof::search {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Counts = std::map<std::string, int64_t>;

struct Trial {
  uint64_t seed = 0;
  std::optional<int64_t> index;     // Its place among the seed's cases. None for any other.
  std::optional<std::string> text;  // Without it, the case is the one that the seed has there.
  // A long case may be cut short after this time, once it has checked something.
  std::optional<Seconds> time_left;
};

// The sizes that a pass can claim. They are keys of a report.
inline constexpr char kContextTokens[] = "context_tokens";
inline constexpr char kStepTokens[] = "step_tokens";
inline constexpr char kLiveRequests[] = "live_requests";
inline constexpr char kWrittenBlocks[] = "written_blocks";
inline constexpr char kPoolBlocks[] = "pool_blocks";
inline constexpr char kPoolElements[] = "pool_elements";

struct Verdict {
  int64_t operations = 0;
  bool has_checked = false;  // Whether something was checked and held, before any failure.
  Counts reached;            // By situation, and none with a count of zero.
  Counts sizes;              // The largest of each.
  Counts totals;             // Whatever else the domain wants summed.
  // Hashes of what else sets this case apart. There must be only so many different ones.
  std::vector<uint64_t> marks;
  std::optional<Failure> failure;
  // Of a case that goes on after a failure. They count only if that one is known.
  std::vector<Failure> further_failures;
};

inline void raise_to(int64_t& peak, int64_t value) { peak = std::max(peak, value); }

inline void add_each(Counts& sums, const Counts& counts) {
  for (const auto& [name, count] : counts) sums[name] += count;
}

inline void raise_each(Counts& peaks, const Counts& sizes) {
  for (const auto& [name, size] : sizes) raise_to(peaks[name], size);
}

// Which situations met in one case.
inline std::vector<uint64_t> marks_of_pairs(const Counts& reached) {
  std::vector<uint64_t> marks;
  for (auto one = reached.begin(); one != reached.end(); ++one) {
    for (auto other = reached.begin(); other != one; ++other)
      marks.push_back(std::hash<std::string>()(other->first + "+" + one->first));
  }
  return marks;
}

}  // namespace kvproof::search
