// When the checker sweeps: looks at the whole tree and all pools, and has the manager recount them.
// Results, requests, commands and the device are judged after every operation.
//
// A small tree is swept after each operation that should change who has which block. A large one is
// swept so seldom that an operation costs the same at any size. A history always ends with a sweep.
// After a failure it runs again with closer sweeps, until the first wrong operation is known.
#pragma once

#include <cstdint>
#include <limits>

namespace kvproof::properties {

class Sweeps {
 public:
  Sweeps() = default;
  static Sweeps always() { return {0, std::numeric_limits<int32_t>::max()}; }

  // Is asked once for each operation. They count from 1.
  bool is_due(int64_t operation, bool moves_blocks, int64_t published_blocks) {
    const bool is_close = operation > close_after_;
    credit_ += is_close ? close_rate_ : kBlocksPerOperation;
    const bool is_affordable = published_blocks <= kSmallTreeBlocks || credit_ >= published_blocks;
    const bool is_due = operation == close_after_ || (is_affordable && (moves_blocks || is_close));
    if (!is_due) last_skipped_ = operation;
    return is_due;
  }
  void note_clean(int64_t operation) {
    credit_ = 0;
    last_clean_ = operation;
  }

  // Whether a failure at this operation could have been found sooner, or under an earlier rule.
  bool may_be_late(int64_t operation) const {
    return last_clean_ < operation && last_skipped_ > last_clean_;
  }
  // For a new run, which sweeps far more often once past this run's last clean sweep.
  Sweeps closer() const { return {last_clean_, close_rate_ * kCloser}; }

 private:
  static constexpr int64_t kSmallTreeBlocks = 256;
  static constexpr int64_t kBlocksPerOperation = 16;
  static constexpr int64_t kCloser = 32;

  Sweeps(int64_t close_after, int64_t close_rate)
      : close_after_(close_after), close_rate_(close_rate) {}

  int64_t close_after_ = std::numeric_limits<int64_t>::max();
  int64_t close_rate_ = kBlocksPerOperation;
  int64_t credit_ = 0;  // In blocks.
  int64_t last_clean_ = 0;
  int64_t last_skipped_ = 0;
};

}  // namespace kvproof::properties
