// For a source file that the build compiles once per backend: KVPROOF_KERNEL(K) makes `launch`
// work for K. Use it outside any namespace.
#pragma once

#include "kernels/portable.h"

#if defined(KVPROOF_GPU_SOURCE)
#include "kernels/gpu_warp.h"
#else
#include "kernels/cpu_warp.h"
#endif

#define KVPROOF_KERNEL(...)                                                               \
  template void kvproof::kernels::launch_on<kvproof::kernels::kThisBackend, __VA_ARGS__>( \
      kvproof::kernels::Device&, const __VA_ARGS__&)
