#include "kernels/cpu_device.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace kvproof::kernels {
namespace {

using std::to_string;

[[noreturn]] void throw_conflict(const Access& write, const char* verb, const Access& other) {
  throw AccessError(AccessError::Kind::kConflict, "in one launch, warp " + to_string(write.item) +
                                                      " writes bytes that warp " +
                                                      to_string(other.item) + " " + verb);
}

// Sorts the writes and joins those of one warp that touch. They are then disjoint.
void join_writes(std::vector<Access>& writes) {
  if (!std::ranges::is_sorted(writes, {}, &Access::begin)) {
    std::ranges::sort(writes, {}, &Access::begin);
  }
  size_t last = 0;
  for (const Access& write : writes) {
    Access& previous = writes[last];
    if (write.item == previous.item && write.begin <= previous.end) {
      previous.end = std::max(previous.end, write.end);
    } else if (write.begin < previous.end) {
      throw_conflict(previous, "also writes", write);
    } else {
      writes[++last] = write;
    }
  }
  writes.resize(last + 1);
}

struct CpuEvent final : Event {
  explicit CpuEvent(CpuStreams& its_streams) : streams(its_streams) {}
  void synchronize() override { streams.run_until(mark); }

  CpuStreams& streams;
  CpuStreams::Mark mark;
};

struct CpuGraph final : Graph {
  explicit CpuGraph(std::function<void()> its_work) : work(std::move(its_work)) {}
  void launch() override { work(); }
  double timed_launch() override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  std::function<void()> work;
};

}  // namespace

CpuDevice::CpuDevice(int32_t lanes, std::shared_ptr<Card> card)
    : lanes_(lanes), card_(std::move(card)) {
  if (lanes != 32 && lanes != 64) throw DeviceError("cpu: a warp has 32 or 64 lanes");
}

std::string CpuDevice::description() const { return to_string(lanes_) + " lanes per warp"; }

void* CpuDevice::allocate(int64_t bytes) {
  // Of a large pool, calloc leaves the untouched pages without memory.
  void* memory = std::calloc(bytes, 1);
  if (memory == nullptr) throw DeviceError("cpu: cannot allocate " + to_string(bytes) + " bytes");
  return memory;
}

void* CpuDevice::allocate_pinned(int64_t bytes) {
  return card_->pinned.emplace_back(allocate(bytes));
}

void CpuDevice::release_as(bool is_pinned, void* memory) noexcept {
  if (memory != nullptr && (std::erase(card_->pinned, memory) > 0) != is_pinned) {
    std::fputs("kvproof: pinned memory was released as the device's, or the reverse\n", stderr);
    std::abort();
  }
  card_->streams.release(memory);
}

void CpuDevice::fill(void* memory, uint8_t byte, int64_t bytes) {
  enqueue([=] { std::memset(memory, byte, bytes); });
}

void CpuDevice::upload(void* to, const void* from, int64_t bytes) {
  if (!card_->streams.holds()) return copy(to, from, bytes);
  const auto* first = static_cast<const uint8_t*>(from);
  enqueue([to, kept = std::vector(first, first + bytes)] {
    std::memcpy(to, kept.data(), kept.size());
  });
}

void CpuDevice::download(void* to, const void* from, int64_t bytes) {
  card_->streams.run_until(card_->streams.end_of(stream_));
  std::memcpy(to, from, bytes);
}

void CpuDevice::copy(void* to, const void* from, int64_t bytes) {
  enqueue([=] { std::memcpy(to, from, bytes); });
}

std::unique_ptr<Device> CpuDevice::open_stream() {
  return std::unique_ptr<Device>(new CpuDevice(lanes_, card_));
}

std::unique_ptr<Event> CpuDevice::make_event() {
  return std::make_unique<CpuEvent>(card_->streams);
}

void CpuDevice::record(Event& event) {
  static_cast<CpuEvent&>(event).mark = card_->streams.end_of(stream_);
}

void CpuDevice::wait(Event& event) {
  if (card_->streams.holds()) card_->streams.push(stream_, {}, static_cast<CpuEvent&>(event).mark);
}

std::unique_ptr<Graph> CpuDevice::capture(std::function<void()> work) {
  return std::make_unique<CpuGraph>(std::move(work));
}

void CpuDevice::begin_launch() {
  reads_.clear();
  writes_.clear();
}

void CpuDevice::end_launch() {
  if (writes_.empty()) return;
  join_writes(writes_);
  for (const Access& read : reads_) {
    if (read.end <= writes_.front().begin || read.begin >= writes_.back().end) continue;
    auto write = std::ranges::upper_bound(writes_, read.begin, {}, &Access::end);
    for (; write != writes_.end() && write->begin < read.end; ++write) {
      if (write->item != read.item) throw_conflict(*write, "reads", read);
    }
  }
  for (std::vector<Access>* log : card_->logs)
    log->insert(log->end(), writes_.begin(), writes_.end());
}

void throw_out_of_bounds(int64_t offset_bytes, int64_t bytes, int64_t buffer_bytes) {
  throw AccessError(AccessError::Kind::kOutOfBounds,
                    "a kernel touches " + to_string(bytes) + " bytes at offset " +
                        to_string(offset_bytes) + " of " + to_string(buffer_bytes));
}

void throw_misaligned(int64_t offset_bytes, int64_t alignment) {
  throw AccessError(AccessError::Kind::kOutOfBounds,
                    "a kernel's access at offset " + to_string(offset_bytes) +
                        " is not aligned to " + to_string(alignment) + " bytes");
}

}  // namespace kvproof::kernels
