// When the checker sweeps: looks at the whole tree and all pools, and has the manager recount them.
// Results, requests, commands and the device are judged after every operation.
//
// A sweep is owed after all but an operation that succeeds and moves no block. It costs as much as
// the tree has blocks, so a large tree gets only as many as the history's length pays for. A
// history always ends with one. After a failure it runs again with closer sweeps, until the first
// wrong operation is known.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace kvproof::properties {

class Sweeps {
 public:
  // With this, a short history gets every sweep that it is owed. It is about a second's worth.
  static constexpr int64_t kFirstCreditBlocks = 300'000;

  Sweeps() = default;
  static Sweeps always() { return {0, std::numeric_limits<int32_t>::max()}; }

  static bool is_small(int64_t published_blocks) { return published_blocks <= kSmallTreeBlocks; }

  // Is asked once for each operation. They count from 1.
  bool is_due(int64_t operation, bool is_owed, int64_t published_blocks) {
    const bool is_close = operation > close_after_;
    credit_ += is_close ? close_rate_ : kBlocksPerOperation;
    const int64_t cost = cost_of(published_blocks);
    if (operation == close_after_ || (credit_ >= cost && (is_owed || is_close))) {
      credit_ -= std::min(cost, credit_);
      return true;
    }
    last_skipped_ = operation;
    unpaid_ += is_owed ? 1 : 0;
    return false;
  }
  void note_clean(int64_t operation) { last_clean_ = operation; }
  // The sweeps that were owed and left out.
  int64_t unpaid() const { return unpaid_; }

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

  // In a larger tree each block costs more: its maps are deeper, and leave the processor's caches.
  static int64_t cost_of(int64_t blocks) {
    const auto doublings = static_cast<int64_t>(
        std::bit_width(static_cast<uint64_t>(blocks / (4 * kSmallTreeBlocks))));
    return is_small(blocks) ? 0 : blocks * (1 + doublings);
  }

  Sweeps(int64_t close_after, int64_t close_rate)
      : close_after_(close_after), close_rate_(close_rate) {}

  int64_t close_after_ = std::numeric_limits<int64_t>::max();
  int64_t close_rate_ = kBlocksPerOperation;
  int64_t credit_ = kFirstCreditBlocks;
  int64_t last_clean_ = 0;
  int64_t last_skipped_ = 0;
  int64_t unpaid_ = 0;
};

}  // namespace kvproof::properties
