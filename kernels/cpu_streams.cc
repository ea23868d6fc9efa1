#include "kernels/cpu_streams.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace kvproof::kernels {

size_t CpuStreams::open() {
  const size_t stream = std::ranges::find(streams_, false, &Stream::is_open) - streams_.begin();
  if (stream == streams_.size()) streams_.emplace_back();
  streams_[stream].is_open = true;
  if (holds()) rank_streams();
  return stream;
}

void CpuStreams::close(size_t stream) {
  if (!streams_[stream].pieces.empty()) forget();
  streams_[stream].is_open = false;
}

void CpuStreams::hold(std::optional<uint64_t> order) {
  forget();
  order_ = order;
  if (!order) return;
  random_.seed(*order);
  rank_streams();
}

void CpuStreams::rank_streams() {
  ranking_.resize(streams_.size());
  std::iota(ranking_.begin(), ranking_.end(), 0);
  for (uint64_t turn = 0; turn < *order_ % kFixedOrders; ++turn)
    std::ranges::next_permutation(ranking_);
}

void CpuStreams::push(size_t stream, std::function<void()> work, Mark after) {
  streams_[stream].pieces.push_back({std::move(work), after});
}

CpuStreams::Mark CpuStreams::end_of(size_t stream) const {
  return {stream, streams_[stream].done + std::ssize(streams_[stream].pieces)};
}

// A piece waits only for earlier ones, so the oldest of all is always ready.
CpuStreams::Stream& CpuStreams::choose() {
  const auto is_ready = [&](size_t stream) {
    return !streams_[stream].pieces.empty() && has_passed(streams_[stream].pieces.front().after);
  };
  uint64_t skipped =
      *order_ < kFixedOrders ? 0 : random_() % std::ranges::count_if(ranking_, is_ready);
  return streams_[*std::ranges::find_if(
      ranking_, [&](size_t stream) { return is_ready(stream) && skipped-- == 0; })];
}

void CpuStreams::run_until(Mark mark) {
  if (!holds()) return;
  try {
    while (!has_passed(mark)) {
      Stream& stream = choose();
      if (stream.pieces.front().work) stream.pieces.front().work();
      stream.pieces.pop_front();
      ++stream.done;
    }
  } catch (...) {
    forget();
    throw;
  }
  if (std::ranges::all_of(streams_, [](const Stream& one) { return one.pieces.empty(); })) forget();
}

void CpuStreams::release(void* memory) noexcept {
  holds() ? released_.push_back(memory) : std::free(memory);
}

void CpuStreams::forget() noexcept {
  for (Stream& stream : streams_) {
    stream.done += std::ssize(stream.pieces);
    stream.pieces.clear();
  }
  for (void* memory : released_) std::free(memory);
  released_.clear();
}

}  // namespace kvproof::kernels
