// The parts of the cache that a history may use or leave out. Bugs sit where two of them meet.
#pragma once

#include <bitset>
#include <cstddef>
#include <iterator>

namespace kvproof::properties {

enum Feature : unsigned char {
  kDrafts,
  kPartialReuse,
  kForks,
  kItems,
  kHostTier,
  kOverlap,
  kInjectedFailure,
  kContextParallel,
  kEvents,
};

inline constexpr const char* kFeatureNames[] = {
    "drafts",           "partial_reuse",    "forks", "items", "host_tier", "overlap",
    "injected_failure", "context_parallel", "events"};
inline constexpr size_t kFeatureCount = std::size(kFeatureNames);

using Features = std::bitset<kFeatureCount>;

}  // namespace kvproof::properties
