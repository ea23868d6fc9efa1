// Compiled as CUDA and as HIP, never as C++.
#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

#include "kernels/gpu_runtime.h"

namespace kvproof::kernels {
inline namespace KVPROOF_GPU_NAMESPACE {
namespace {

constexpr int64_t kStagingBytes = int64_t{4} << 20U;

// Fails, unlike the calls that open a device, if the build has no code for this card.
__global__ void empty_kernel() {}

class GpuEvent final : public Event {
 public:
  explicit GpuEvent(unsigned flags = KVPROOF_GPU(EventDisableTiming)) {
    check(KVPROOF_GPU(EventCreateWithFlags)(&handle, flags));
  }
  ~GpuEvent() override { static_cast<void>(KVPROOF_GPU(EventDestroy)(handle)); }
  GpuEvent(const GpuEvent&) = delete;
  GpuEvent& operator=(const GpuEvent&) = delete;

  void synchronize() override { check(KVPROOF_GPU(EventSynchronize)(handle)); }

  KVPROOF_GPU(Event_t) handle = nullptr;
};

class GpuGraph final : public Graph {
 public:
  GpuGraph(KVPROOF_GPU(Graph_t) graph, KVPROOF_GPU(Stream_t) stream) : stream_(stream) {
    const auto error = KVPROOF_GPU(GraphInstantiateWithFlags)(&handle_, graph, 0);
    static_cast<void>(KVPROOF_GPU(GraphDestroy)(graph));
    check(error);
  }
  ~GpuGraph() override { static_cast<void>(KVPROOF_GPU(GraphExecDestroy)(handle_)); }
  GpuGraph(const GpuGraph&) = delete;
  GpuGraph& operator=(const GpuGraph&) = delete;

  void launch() override { check(KVPROOF_GPU(GraphLaunch)(handle_, stream_)); }
  double timed_launch() override {
    GpuEvent start(0);
    GpuEvent end(0);
    check(KVPROOF_GPU(EventRecord)(start.handle, stream_));
    launch();
    check(KVPROOF_GPU(EventRecord)(end.handle, stream_));
    end.synchronize();
    float milliseconds = 0;
    check(KVPROOF_GPU(EventElapsedTime)(&milliseconds, start.handle, end.handle));
    return milliseconds / 1000;
  }

 private:
  KVPROOF_GPU(GraphExec_t) handle_ = nullptr;
  KVPROOF_GPU(Stream_t) stream_;
};

#if defined(__HIP__)
hipError_t pin(void** memory, size_t bytes) { return hipHostMalloc(memory, bytes, 0); }
hipError_t unpin(void* memory) { return hipHostFree(memory); }
#else
cudaError_t pin(void** memory, size_t bytes) { return cudaMallocHost(memory, bytes); }
cudaError_t unpin(void* memory) { return cudaFreeHost(memory); }
#endif

}  // namespace

// Pinning is slow and unpinning waits for the whole card, so small pieces are kept for reuse.
class GpuDevice::PinnedMemory {
 public:
  PinnedMemory() = default;
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory() {
    for (const auto& [bytes, memory] : spare_) static_cast<void>(unpin(memory));
  }

  void* take(size_t bytes) {
    const size_t size = bytes > kMostKeptBytes ? bytes : std::bit_ceil(bytes);
    void* memory = nullptr;
    if (const auto spare = spare_.extract(size)) {
      memory = spare.mapped();
    } else {
      check(pin(&memory, size));
    }
    sizes_[memory] = size;
    return memory;
  }

  void give_back(void* memory) {
    const size_t size = sizes_.extract(memory).mapped();
    if (size > kMostKeptBytes) return static_cast<void>(unpin(memory));
    spare_.emplace(size, memory);
  }

 private:
  static constexpr size_t kMostKeptBytes = size_t{16} << 20U;

  std::map<void*, size_t> sizes_;
  std::multimap<size_t, void*> spare_;
};

GpuDevice::GpuDevice(std::shared_ptr<PinnedMemory> pinned) : pinned_(std::move(pinned)) {
  check(KVPROOF_GPU(SetDevice)(0));
  check(KVPROOF_GPU(StreamCreateWithFlags)(&stream_, KVPROOF_GPU(StreamNonBlocking)));
}

GpuDevice::GpuDevice() : GpuDevice(std::make_shared<PinnedMemory>()) {
  empty_kernel<<<1, 1>>>();
  check(KVPROOF_GPU(GetLastError)());
  // Histories allocate all the time, so the pool keeps what they give back.
  KVPROOF_GPU(MemPool_t) pool = nullptr;
  uint64_t kept_bytes = uint64_t{1} << 30U;
  check(KVPROOF_GPU(DeviceGetDefaultMemPool)(&pool, 0));
  check(KVPROOF_GPU(MemPoolSetAttribute)(pool, KVPROOF_GPU(MemPoolAttrReleaseThreshold),
                                         &kept_bytes));
}

GpuDevice::~GpuDevice() {
  if (staging_ != nullptr) release_pinned(staging_);
  static_cast<void>(KVPROOF_GPU(StreamDestroy)(stream_));
}

void GpuDevice::synchronize() {
  check(KVPROOF_GPU(StreamSynchronize)(stream_));
  staged_bytes_ = 0;
}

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

void* GpuDevice::allocate_pinned(int64_t bytes) {
  return std::memset(pinned_->take(bytes), 0, bytes);
}

void GpuDevice::release_pinned(void* memory) noexcept {
  static_cast<void>(KVPROOF_GPU(StreamSynchronize)(stream_));
  pinned_->give_back(memory);
}

void GpuDevice::fill(void* memory, uint8_t byte, int64_t bytes) {
  check(KVPROOF_GPU(MemsetAsync)(memory, byte, bytes, stream_));
}

// MemcpyAsync may read its source at any time until the stream gets there. So it is given a copy,
// or, where that is too large, waited for.
void GpuDevice::upload(void* to, const void* from, int64_t bytes) {
  KVPROOF_GPU(StreamCaptureStatus) capture{};
  check(KVPROOF_GPU(StreamIsCapturing)(stream_, &capture));
  if (capture != KVPROOF_GPU(StreamCaptureStatusNone)) {
    throw DeviceError("a graph cannot keep the source of an upload; copy from pinned memory");
  }
  const bool is_staged = bytes <= kStagingBytes;
  if (is_staged) {
    if (staging_ == nullptr) staging_ = static_cast<char*>(pinned_->take(kStagingBytes));
    if (staged_bytes_ + bytes > kStagingBytes) synchronize();
    from = std::memcpy(staging_ + staged_bytes_, from, bytes);
    staged_bytes_ += (bytes + 15) / 16 * 16;
  }
  check(KVPROOF_GPU(MemcpyAsync)(to, from, bytes, KVPROOF_GPU(MemcpyHostToDevice), stream_));
  if (!is_staged) synchronize();
}

void GpuDevice::download(void* to, const void* from, int64_t bytes) {
  check(KVPROOF_GPU(MemcpyAsync)(to, from, bytes, KVPROOF_GPU(MemcpyDeviceToHost), stream_));
  synchronize();
}

void GpuDevice::copy(void* to, const void* from, int64_t bytes) {
  check(KVPROOF_GPU(MemcpyAsync)(to, from, bytes, KVPROOF_GPU(MemcpyDefault), stream_));
}

std::unique_ptr<Device> GpuDevice::open_stream() {
  return std::unique_ptr<Device>(new GpuDevice(pinned_));
}

std::unique_ptr<Event> GpuDevice::make_event() { return std::make_unique<GpuEvent>(); }

void GpuDevice::record(Event& event) {
  check(KVPROOF_GPU(EventRecord)(static_cast<GpuEvent&>(event).handle, stream_));
}

void GpuDevice::wait(Event& event) {
  check(KVPROOF_GPU(StreamWaitEvent)(stream_, static_cast<GpuEvent&>(event).handle, 0));
}

std::unique_ptr<Graph> GpuDevice::capture(std::function<void()> work) {
  check(KVPROOF_GPU(StreamBeginCapture)(stream_, KVPROOF_GPU(StreamCaptureModeThreadLocal)));
  KVPROOF_GPU(Graph_t) graph = nullptr;
  try {
    work();
  } catch (...) {
    if (KVPROOF_GPU(StreamEndCapture)(stream_, &graph) == KVPROOF_GPU(Success)) {
      static_cast<void>(KVPROOF_GPU(GraphDestroy)(graph));
    }
    static_cast<void>(KVPROOF_GPU(GetLastError)());
    throw;
  }
  check(KVPROOF_GPU(StreamEndCapture)(stream_, &graph));
  return std::make_unique<GpuGraph>(graph, stream_);
}

}  // namespace KVPROOF_GPU_NAMESPACE

template <>
std::unique_ptr<Device> open_gpu<kThisBackend>() {
  return std::make_unique<GpuDevice>();
}

}  // namespace kvproof::kernels
