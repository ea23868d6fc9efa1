#include "kernels/cpu_device.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <numeric>
#include <span>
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
    // Warps that take turns at two arrays mostly leave each of them in order.
    const auto [least, most] = std::ranges::minmax(writes, {}, &Access::begin);
    const auto is_high = [middle = std::midpoint(least.begin, most.begin)](const Access& write) {
      return write.begin > middle;
    };
    thread_local std::vector<Access> high;
    high.clear();
    std::ranges::copy_if(writes, std::back_inserter(high), is_high);
    std::erase_if(writes, is_high);
    writes.insert(writes.end(), high.begin(), high.end());
    if (!std::ranges::is_sorted(writes, {}, &Access::begin))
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

// Two ranges that cover the writes, which are sorted and disjoint.
std::pair<Access, Access> around_widest_gap(const std::vector<Access>& writes) {
  Access gap{writes.back().end, writes.back().end};
  for (size_t at = 1; at < writes.size(); ++at) {
    if (writes[at].begin - writes[at - 1].end > gap.end - gap.begin)
      gap = {writes[at - 1].end, writes[at].begin};
  }
  return {{writes.front().begin, gap.begin}, {gap.end, writes.back().end}};
}

}  // namespace

CpuDevice::CpuDevice(int32_t lanes, std::shared_ptr<CpuStreams> streams, std::shared_ptr<Card> card)
    : OrderedDevice(std::move(streams)), lanes_(lanes), card_(std::move(card)) {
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
  streams()->release(memory);
}

void CpuDevice::fill(void* memory, uint8_t byte, int64_t bytes) {
  enqueue([=] { std::memset(memory, byte, bytes); });
}

void CpuDevice::upload(void* to, const void* from, int64_t bytes) {
  if (!streams()->holds()) return copy(to, from, bytes);
  const auto* first = static_cast<const uint8_t*>(from);
  enqueue([to, kept = std::vector(first, first + bytes)] {
    std::memcpy(to, kept.data(), kept.size());
  });
}

void CpuDevice::download(void* to, const void* from, int64_t bytes) {
  catch_up();
  std::memcpy(to, from, bytes);
}

void CpuDevice::copy(void* to, const void* from, int64_t bytes) {
  enqueue([=] { std::memcpy(to, from, bytes); });
}

std::unique_ptr<Device> CpuDevice::open_stream() {
  return std::unique_ptr<Device>(new CpuDevice(lanes_, streams(), card_));
}

void CpuDevice::grow_reads() {
  const size_t count = reads_.size();
  reads_.resize(2 * count + 1024);
  next_read_ = reads_.data() + count;
  reads_end_ = reads_.data() + reads_.size();
}

void CpuDevice::begin_launch() {
  next_read_ = reads_.data();
  writes_.clear();
}

void CpuDevice::end_launch() {
  if (writes_.empty()) return;
  join_writes(writes_);
  // Most kernels write to one or two arrays, and read none of those.
  const auto [low, high] = around_widest_gap(writes_);
  const auto touches = [](const Access& read, const Access& range) {
    return read.begin < range.end && range.begin < read.end;
  };
  for (const Access& read : std::span(reads_.data(), next_read_)) {
    if (!touches(read, low) && !touches(read, high)) continue;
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
