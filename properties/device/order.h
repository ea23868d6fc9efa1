// Which work comes before which.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace kvproof::device {

using StreamId = int32_t;
using LabelId = int32_t;

inline constexpr StreamId kHost = -1;
inline constexpr LabelId kNoLabel = -1;

// One piece of work, or one access by the host.
struct Deed {
  StreamId stream = kHost;
  int64_t number = 0;  // On its stream, from 1.
  LabelId label = kNoLabel;
  int64_t turn = 0;
};

// Stands for the first so many works of each stream. An event is one, and so is all that a stream
// or the host has waited for.
class Mark {
 public:
  int64_t count(StreamId stream) const {
    return stream < std::ssize(counts_) ? counts_[stream] : 0;
  }
  bool covers(const Deed& deed) const { return deed.number <= count(deed.stream); }

  void raise(StreamId stream, int64_t count) {
    if (stream >= std::ssize(counts_)) counts_.resize(stream + 1);
    counts_[stream] = std::max(counts_[stream], count);
  }
  void join(const Mark& other) {
    for (StreamId at = 0; at < std::ssize(other.counts_); ++at) raise(at, other.counts_[at]);
  }

 private:
  std::vector<int64_t> counts_;
};

}  // namespace kvproof::device
