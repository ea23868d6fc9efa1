// A warp on the cpu. gpu_warp.h has the same interface.
//
// A kernel's body runs once for the whole warp, and the lanes take turns inside `for_each`,
// `stream`, `each_lane` and `ballot`. On a GPU every lane runs the body, so stores belong inside
// those.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "kernels/cpu_device.h"
#include "kernels/span.h"

namespace kvproof::kernels {

template <class T>
class CheckedArray {
 public:
  CheckedArray(T* data, int64_t count) : data_(data), count_(count) {}

  T& operator[](int64_t index) const {
    constexpr auto kBytes = static_cast<int64_t>(sizeof(T));
    if (index < 0 || index >= count_) throw_out_of_bounds(index * kBytes, kBytes, count_ * kBytes);
    return data_[index];
  }

 private:
  T* data_;
  int64_t count_;
};

template <int32_t kLaneCount>
class CpuWarp {
 public:
  static constexpr int32_t kLanes = kLaneCount;
  template <class T>
  using PerLane = std::array<T, kLanes>;

  CpuWarp(CpuDevice& device, int64_t item) : device_(device), item_(item) {}

  template <class T>
  CheckedArray<const T> read(Slice<T> slice) {
    check(slice);
    if (slice.count > 0) device_.record_read(access(slice));
    return {slice.unchecked(), slice.count};
  }

  // The whole slice counts as written.
  template <class T>
  CheckedArray<T> write(Slice<T> slice) {
    check(slice);
    if (slice.count > 0) device_.record_write(access(slice));
    return {slice.unchecked(), slice.count};
  }

  void atomic_max(Slice<uint64_t> word, uint64_t value) {
    check(word);
    if (value > *word.unchecked()) *word.unchecked() = value;
  }

  // Shares [0, count) among the lanes.
  template <class Body>
  void for_each(int32_t count, Body body) {
    for (int32_t index = 0; index < count; ++index) body(index);
  }

  // Calls `use(index, fetch(index))`, with the indices shared among the lanes. On a GPU, each lane
  // has `kDepth` fetches under way.
  template <int32_t kDepth, class Fetch, class Use>
  void stream(int32_t count, Fetch fetch, Use use) {
    static_assert(kDepth > 0);
    for (int32_t index = 0; index < count; ++index) use(index, fetch(index));
  }

  template <class Body>
  void each_lane(Body body) {
    for_each(kLanes, body);
  }

  // Bit `lane` is `test(lane)`.
  template <class Test>
  uint64_t ballot(Test test) {
    uint64_t bits = 0;
    each_lane([&](int32_t lane) { bits |= static_cast<uint64_t>(test(lane)) << lane; });
    return bits;
  }

  PerLane<float> shuffle_xor(const PerLane<float>& values, int32_t mask) {
    PerLane<float> others;
    each_lane([&](int32_t lane) { others[lane] = values[lane ^ mask]; });
    return others;
  }

  // Another lane's value. All lanes must ask together.
  int32_t value_of(const PerLane<int32_t>& values, int32_t lane) { return values.at(lane); }

  static int32_t count_bits(uint64_t bits) { return std::popcount(bits); }

 private:
  template <class T>
  static void check(Slice<T> slice) {
    if (slice.offset_bytes < 0 || slice.count < 0 ||
        slice.offset_bytes > slice.buffer_bytes - slice.bytes()) {
      throw_out_of_bounds(slice.offset_bytes, slice.bytes(), slice.buffer_bytes);
    }
    if (slice.address() % alignof(T) != 0) throw_misaligned(slice.offset_bytes, alignof(T));
  }

  template <class T>
  Access access(Slice<T> slice) const {
    return {slice.address(), slice.address() + slice.bytes(), item_};
  }

  CpuDevice& device_;
  int64_t item_;
};

inline constexpr Backend kThisBackend = Backend::kCpu;

// As one function, in which the compiler can join the checks of neighbouring accesses.
template <int32_t kLanes, class Kernel>
[[gnu::flatten]] void run_warps(CpuDevice& cpu, const Kernel& kernel) {
  const int64_t items = kernel.items();
  for (int64_t item = 0; item < items; ++item) {
    CpuWarp<kLanes> warp(cpu, item);
    kernel(warp, item);
  }
}

template <Backend kBackend, class Kernel>
void launch_on(Device& device, const Kernel& kernel) {
  static_assert(kBackend == Backend::kCpu, "a file that includes this must not call launch()");
  auto& cpu = static_cast<CpuDevice&>(device);
  cpu.enqueue([&cpu, kernel] {
    cpu.begin_launch();
    cpu.lanes() == 32 ? run_warps<32>(cpu, kernel) : run_warps<64>(cpu, kernel);
    cpu.end_launch();
  });
}

}  // namespace kvproof::kernels
