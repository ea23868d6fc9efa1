// The streams of one cpu card. Usually work runs at once. If told to hold work, the streams run
// nothing until the host waits. They then run it in a chosen order, among the orders that events
// allow. So a missing wait gives the same wrong result every time.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <random>
#include <vector>

namespace kvproof::kernels {

class CpuStreams {
 public:
  // The point at which a stream has done so many pieces of work.
  struct Mark {
    size_t stream = 0;
    int64_t count = 0;
  };

  // Each order below this number is one ranking of three streams. A higher one seeds random
  // choices.
  static constexpr uint64_t kFixedOrders = 6;

  CpuStreams() = default;
  CpuStreams(const CpuStreams&) = delete;
  CpuStreams& operator=(const CpuStreams&) = delete;
  ~CpuStreams() { forget(); }

  size_t open();
  void close(size_t stream);

  // Without an order, work runs at once again. What was held is forgotten.
  void hold(std::optional<uint64_t> order);
  bool holds() const { return order_.has_value(); }

  void push(size_t stream, std::function<void()> work, Mark after);
  Mark end_of(size_t stream) const;
  // If a piece of work throws, all other held work is dropped.
  void run_until(Mark mark);
  // Frees the memory once no held work can touch it.
  void release(void* memory) noexcept;

 private:
  struct Piece {
    std::function<void()> work;
    Mark after;
  };
  struct Stream {
    std::deque<Piece> pieces;
    int64_t done = 0;
    bool is_open = false;
  };

  bool has_passed(Mark mark) const { return streams_[mark.stream].done >= mark.count; }
  void rank_streams();
  Stream& choose();
  void forget() noexcept;

  std::vector<Stream> streams_;
  std::vector<size_t> ranking_;  // Of the streams, while work is held.
  std::optional<uint64_t> order_;
  std::mt19937_64 random_{0};  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  std::vector<void*> released_;
};

}  // namespace kvproof::kernels
