// What lets one source compile as C++, CUDA and HIP.
#pragma once

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define KVPROOF_GPU_SOURCE 1
#define KVPROOF_HOST_DEVICE __host__ __device__
#define KVPROOF_DEVICE __device__
#else
#define KVPROOF_HOST_DEVICE
#define KVPROOF_DEVICE
#endif
