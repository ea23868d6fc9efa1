// Compiled as CUDA and as HIP, never as C++.
#include <cstdint>
#include <memory>

#include "kernels/gpu_runtime.h"

namespace kvproof::kernels {
inline namespace KVPROOF_GPU_NAMESPACE {
namespace {

// Fails, unlike the calls that open a device, if the build has no code for this card.
__global__ void empty_kernel() {}

}  // namespace

GpuDevice::GpuDevice() {
  check(KVPROOF_GPU(SetDevice)(0));
  empty_kernel<<<1, 1>>>();
  check(KVPROOF_GPU(GetLastError)());
  // Histories allocate all the time, so the pool keeps what they give back.
  KVPROOF_GPU(MemPool_t) pool = nullptr;
  uint64_t kept_bytes = uint64_t{1} << 30U;
  check(KVPROOF_GPU(DeviceGetDefaultMemPool)(&pool, 0));
  check(KVPROOF_GPU(MemPoolSetAttribute)(pool, KVPROOF_GPU(MemPoolAttrReleaseThreshold),
                                         &kept_bytes));
  check(KVPROOF_GPU(StreamCreateWithFlags)(&stream_, KVPROOF_GPU(StreamNonBlocking)));
}

GpuDevice::~GpuDevice() { static_cast<void>(KVPROOF_GPU(StreamDestroy)(stream_)); }

std::string GpuDevice::description() const {
  GpuProperties properties{};
  check(KVPROOF_GPU(GetDeviceProperties)(&properties, 0));
  return properties.name;
}

void* GpuDevice::allocate(int64_t bytes) {
  void* memory = nullptr;
  check(KVPROOF_GPU(MallocAsync)(&memory, bytes, stream_));
  fill(memory, 0, bytes);
  return memory;
}

void GpuDevice::release(void* memory) noexcept {
  static_cast<void>(KVPROOF_GPU(FreeAsync)(memory, stream_));
}

void GpuDevice::fill(void* memory, uint8_t byte, int64_t bytes) {
  check(KVPROOF_GPU(MemsetAsync)(memory, byte, bytes, stream_));
}

// From pageable memory, both runtimes have read the source by the time they return.
void GpuDevice::upload(void* to, const void* from, int64_t bytes) {
  check(KVPROOF_GPU(MemcpyAsync)(to, from, bytes, KVPROOF_GPU(MemcpyHostToDevice), stream_));
}

void GpuDevice::download(void* to, const void* from, int64_t bytes) {
  check(KVPROOF_GPU(MemcpyAsync)(to, from, bytes, KVPROOF_GPU(MemcpyDeviceToHost), stream_));
  check(KVPROOF_GPU(StreamSynchronize)(stream_));
}

}  // namespace KVPROOF_GPU_NAMESPACE

template <>
std::unique_ptr<Device> open_gpu<kThisBackend>() {
  return std::make_unique<GpuDevice>();
}

}  // namespace kvproof::kernels
