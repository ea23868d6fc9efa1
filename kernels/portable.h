// What lets one source compile as C++, CUDA and HIP.
#pragma once

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define KVPROOF_GPU_SOURCE 1
#define KVPROOF_HOST_DEVICE __host__ __device__
#define KVPROOF_DEVICE __device__
#define KVPROOF_UNROLL _Pragma("unroll")
#else
#define KVPROOF_HOST_DEVICE
#define KVPROOF_DEVICE
#define KVPROOF_UNROLL
#endif
