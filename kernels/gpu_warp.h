// A warp on a GPU. cpu_warp.h describes the interface.
#pragma once

#include <cstdint>

#include "kernels/gpu_runtime.h"
#include "kernels/span.h"

namespace kvproof::kernels {
inline namespace KVPROOF_GPU_NAMESPACE {

struct GpuWarp {
#if defined(__GFX9__)
  static constexpr int32_t kLanes = 64;
#else
  static constexpr int32_t kLanes = 32;
#endif

  // A lane can reach only its own value.
  template <class T>
  struct PerLane {
    T own;
    __device__ T& operator[](int32_t /*lane*/) { return own; }
  };

  int32_t lane;

  template <class T>
  __device__ const T* read(Slice<T> slice) const {
    return slice.unchecked();
  }

  template <class T>
  __device__ T* write(Slice<T> slice) const {
    return slice.unchecked();
  }

  __device__ void atomic_max(Slice<uint64_t> word, uint64_t value) const {
    atomicMax(as<unsigned long long>(word).unchecked(), static_cast<unsigned long long>(value));
  }

  template <class Body>
  __device__ void for_each(int32_t count, Body body) const {
    for (int32_t index = lane; index < count; index += kLanes) body(index);
  }

  template <int32_t kDepth, class Fetch, class Use>
  __device__ void stream(int32_t count, Fetch fetch, Use use) const {
    for (int32_t first = lane; first < count; first += kDepth * kLanes) {
      decltype(fetch(0)) fetched[kDepth];
      KVPROOF_UNROLL
      for (int32_t at = 0; at < kDepth; ++at) {
        if (first + at * kLanes < count) fetched[at] = fetch(first + at * kLanes);
      }
      KVPROOF_UNROLL
      for (int32_t at = 0; at < kDepth; ++at) {
        if (first + at * kLanes < count) use(first + at * kLanes, fetched[at]);
      }
    }
  }

  template <class Body>
  __device__ void each_lane(Body body) const {
    body(lane);
  }

  template <class Test>
  __device__ uint64_t ballot(Test test) const {
#if defined(__HIP__)
    return __ballot(test(lane));
#else
    return __ballot_sync(~0U, test(lane));
#endif
  }

  __device__ PerLane<float> shuffle_xor(PerLane<float> values, int32_t mask) const {
#if defined(__HIP__)
    return {__shfl_xor(values.own, mask, kLanes)};
#else
    return {__shfl_xor_sync(~0U, values.own, mask)};
#endif
  }

  __device__ int32_t value_of(PerLane<int32_t> values, int32_t other) const {
#if defined(__HIP__)
    return __shfl(values.own, other, kLanes);
#else
    return __shfl_sync(~0U, values.own, other);
#endif
  }

  __device__ static int32_t count_bits(uint64_t bits) { return __popcll(bits); }
};

inline constexpr int32_t kBlockThreads = 128;

// A kernel may name the warps that a multiprocessor should hold, which limits its registers.
template <class Kernel>
constexpr int32_t resident_blocks() {
#if __CUDA_ARCH__ >= 900
  if constexpr (requires { Kernel::kResidentWarps; }) {
    return Kernel::kResidentWarps * 32 / kBlockThreads;
  }
#endif
  return 0;
}

template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks<Kernel>())
    run_warps(Kernel kernel, int64_t items) {
  constexpr int64_t kWarps = kBlockThreads / GpuWarp::kLanes;
  GpuWarp warp{static_cast<int32_t>(threadIdx.x % GpuWarp::kLanes)};
  for (int64_t item = blockIdx.x * kWarps + threadIdx.x / GpuWarp::kLanes; item < items;
       item += gridDim.x * kWarps) {
    kernel(warp, item);
  }
}

}  // namespace KVPROOF_GPU_NAMESPACE

template <Backend kBackend, class Kernel>
void launch_on(Device& device, const Kernel& kernel) {
  // The host does not know the card's lanes. With 64, each warp takes two items.
  constexpr int64_t kItemsPerBlock = kBlockThreads / 32;
  constexpr int64_t kMostBlocks = 1 << 20;
  const int64_t items = kernel.items();
  const int64_t blocks = (items + kItemsPerBlock - 1) / kItemsPerBlock;
  run_warps<<<static_cast<unsigned>(blocks < kMostBlocks ? blocks : kMostBlocks), kBlockThreads, 0,
              static_cast<GpuDevice&>(device).stream()>>>(kernel, items);
  check(KVPROOF_GPU(GetLastError)());
}

}  // namespace kvproof::kernels
