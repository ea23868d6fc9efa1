#include "kernels/device.h"

#include "kernels/cpu_device.h"

namespace kvproof::kernels {

const char* name_of(Backend backend) {
  return backend == Backend::kCpu ? "cpu" : backend == Backend::kCuda ? "cuda" : "hip";
}

std::unique_ptr<Device> open_device(Backend backend, int32_t cpu_lanes) {
  if (backend == Backend::kCpu) return std::make_unique<CpuDevice>(cpu_lanes);
#if defined(KVPROOF_WITH_CUDA)
  if (backend == Backend::kCuda) return open_gpu<Backend::kCuda>();
#endif
#if defined(KVPROOF_WITH_HIP)
  if (backend == Backend::kHip) return open_gpu<Backend::kHip>();
#endif
  throw DeviceError(std::string(name_of(backend)) + ": this build does not have that backend");
}

Backend best_backend() {
  for (const Backend backend : {Backend::kCuda, Backend::kHip}) {
    try {
      return open_device(backend)->backend();
    } catch (const DeviceError&) {
      continue;
    }
  }
  return Backend::kCpu;
}

}  // namespace kvproof::kernels
