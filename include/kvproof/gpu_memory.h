// Puts the arrays of `check_kernel` on the current GPU, through your own CUDA or HIP runtime.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "kvproof/check_kernel.h"

#if defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime.h>
#define KVPROOF_RUNTIME(name) hip##name
#else
#include <cuda_runtime.h>
#define KVPROOF_RUNTIME(name) cuda##name
#endif

namespace kvproof {

class GpuMemory final : public KernelMemory {
 public:
  static bool is_available() {
    int count = 0;
    return KVPROOF_RUNTIME(GetDeviceCount)(&count) == KVPROOF_RUNTIME(Success) && count > 0;
  }

  void* allocate(int64_t bytes) override {
    void* memory = nullptr;
    check(KVPROOF_RUNTIME(Malloc)(&memory, bytes));
    return memory;
  }
  void release(void* memory) noexcept override { static_cast<void>(KVPROOF_RUNTIME(Free)(memory)); }
  void upload(void* to, const void* from, int64_t bytes) override {
    check(KVPROOF_RUNTIME(Memcpy)(to, from, bytes, KVPROOF_RUNTIME(MemcpyHostToDevice)));
  }
  void download(void* to, const void* from, int64_t bytes) override {
    check(KVPROOF_RUNTIME(Memcpy)(to, from, bytes, KVPROOF_RUNTIME(MemcpyDeviceToHost)));
  }
  void wait() override {
    check(KVPROOF_RUNTIME(GetLastError)());
    check(KVPROOF_RUNTIME(DeviceSynchronize)());
  }

 private:
  static void check(KVPROOF_RUNTIME(Error_t) error) {
    if (error == KVPROOF_RUNTIME(Success)) return;
    throw std::runtime_error(KVPROOF_RUNTIME(GetErrorString)(error));
  }
};

}  // namespace kvproof

#undef KVPROOF_RUNTIME
