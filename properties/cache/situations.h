// The situations that a run should reach. A checker that never evicts proves little, so runs count
// them, and the tests fail if one is never reached.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "properties/cache/evidence.h"
#include "properties/cache/meetings.h"

namespace kvproof::properties {

// Each feature and each pair of features is one of them, as "drafts" and "drafts+forks".
const std::vector<std::string>& situations();

// How many operations reached each situation, in the order of `situations()`.
struct Reached {
  std::vector<int64_t> counts = std::vector<int64_t>(situations().size());

  // `queued` earlier operations may still have work on the device.
  void count(const Evidence& evidence, std::span<const Meeting> meetings, int64_t queued);
  Reached& operator+=(const Reached& other);
};

}  // namespace kvproof::properties
