// The CUDA and HIP runtimes under one set of names. Each is compiled into its own namespace, so
// that one program can have both.
#pragma once

#include <memory>
#include <string>

#include "kernels/device.h"
#include "kernels/portable.h"

#if defined(__HIP__)
#define KVPROOF_GPU(name) hip##name
#define KVPROOF_GPU_NAMESPACE hip_backend
#else
#include <cuda_runtime.h>
#define KVPROOF_GPU(name) cuda##name
#define KVPROOF_GPU_NAMESPACE cuda_backend
#endif

namespace kvproof::kernels {
inline namespace KVPROOF_GPU_NAMESPACE {

#if defined(__HIP__)
inline constexpr Backend kThisBackend = Backend::kHip;
using GpuProperties = hipDeviceProp_t;
#else
inline constexpr Backend kThisBackend = Backend::kCuda;
using GpuProperties = cudaDeviceProp;
#endif

inline void check(KVPROOF_GPU(Error_t) error) {
  if (error == KVPROOF_GPU(Success)) return;
  // Otherwise the next launch would report this error as its own.
  static_cast<void>(KVPROOF_GPU(GetLastError)());
  throw DeviceError(std::string(name_of(kThisBackend)) + ": " + KVPROOF_GPU(GetErrorString)(error));
}

class GpuDevice final : public Device {
 public:
  GpuDevice();
  ~GpuDevice() override;
  GpuDevice(const GpuDevice&) = delete;
  GpuDevice& operator=(const GpuDevice&) = delete;

  Backend backend() const override { return kThisBackend; }
  std::string description() const override;
  void* allocate(int64_t bytes) override;
  void release(void* memory) noexcept override;
  void* allocate_pinned(int64_t bytes) override;
  void release_pinned(void* memory) noexcept override;
  void fill(void* memory, uint8_t byte, int64_t bytes) override;
  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, const void* from, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  std::unique_ptr<Device> open_stream() override;
  std::unique_ptr<Event> make_event() override;
  void record(Event& event) override;
  void wait(Event& event) override;
  std::unique_ptr<Graph> capture(std::function<void()> work) override;

  KVPROOF_GPU(Stream_t) stream() const { return stream_; }

 private:
  class PinnedMemory;

  explicit GpuDevice(std::shared_ptr<PinnedMemory> pinned);

  void synchronize();

  std::shared_ptr<PinnedMemory> pinned_;  // Of all streams of the card.
  KVPROOF_GPU(Stream_t) stream_ = nullptr;
  // Pinned. Holds the sources of the uploads since the host last waited for the stream.
  char* staging_ = nullptr;
  int64_t staged_bytes_ = 0;
};

}  // namespace KVPROOF_GPU_NAMESPACE
}  // namespace kvproof::kernels
