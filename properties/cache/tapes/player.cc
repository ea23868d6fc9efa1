// Compiled as CUDA and as HIP, never as C++.
#include "kernels/gpu_warp.h"
#include "properties/cache/tapes/pieces.h"

namespace kvproof::properties {
namespace {

using kernels::GpuWarp;

// Waits for all threads of the block, and then sees what they wrote.
__device__ void join_block() {
#if defined(__HIP__)
  // The `__syncthreads` of HIP 5 needs a function that the device libraries of ROCm 6 lack.
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
#else
  __syncthreads();
#endif
}

// A block plays one tape. Its warps share a piece's items, as the warps of a launch do.
__global__ void __launch_bounds__(kPlayerThreads) play_tapes(Playlist playlist) {
  GpuWarp warp{static_cast<int32_t>(threadIdx.x % GpuWarp::kLanes)};
  for_each_piece(playlist.reel, playlist.tapes[blockIdx.x], TapedKernels{},
                 [&](const auto& kernel, int64_t items) {
                   for (int64_t item = threadIdx.x / GpuWarp::kLanes; item < items;
                        item += kPlayerThreads / GpuWarp::kLanes) {
                     kernel(warp, item);
                   }
                   join_block();
                 });
}

}  // namespace

template <>
void play_on<kernels::kThisBackend>(kernels::Device& card, const Playlist& playlist) {
  play_tapes<<<playlist.count, kPlayerThreads, 0,
               static_cast<kernels::GpuDevice&>(card).stream()>>>(playlist);
  kernels::check(KVPROOF_GPU(GetLastError)());
}

}  // namespace kvproof::properties
