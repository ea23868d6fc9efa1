// Where kernels run. A Device is one stream: an in-order queue of work. Only events order the work
// of different streams. All streams of a card belong to one thread.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <typeinfo>

namespace kvproof::kernels {

enum class Backend : uint8_t { kCpu, kCuda, kHip };

const char* name_of(Backend backend);

// The backend is absent or has failed, which says nothing about the code under test.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A point in a stream's work. One that was never recorded has passed.
class Event {
 public:
  virtual ~Event() = default;

  // Makes the host wait for it.
  virtual void synchronize() = 0;
};

// Work that was captured once, and can be enqueued any number of times.
class Graph {
 public:
  virtual ~Graph() = default;

  virtual void launch() = 0;
  // Waits for it, and returns the seconds between two events around it.
  virtual double timed_launch() = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual Backend backend() const = 0;
  // The card, or the lanes of the cpu backend.
  virtual std::string description() const = 0;

  // Zeroed, and aligned to 16 bytes.
  virtual void* allocate(int64_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  // The same, in host memory that kernels and `copy` can reach.
  virtual void* allocate_pinned(int64_t bytes) = 0;
  virtual void release_pinned(void* memory) noexcept = 0;
  virtual void fill(void* memory, uint8_t byte, int64_t bytes) = 0;
  // The source may change as soon as this returns.
  virtual void upload(void* to, const void* from, int64_t bytes) = 0;
  // Waits for all earlier work.
  virtual void download(void* to, const void* from, int64_t bytes) = 0;
  // Between device or pinned memory. The source is read only when the stream gets there.
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;

  // Another stream of the same card.
  virtual std::unique_ptr<Device> open_stream() = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  // Sets the event to the end of this stream's work so far.
  virtual void record(Event& event) = 0;
  // Makes this stream's later work wait for the event as it is now.
  virtual void wait(Event& event) = 0;

  // Captures what `work` enqueues on this stream. A GPU throws DeviceError if `work` uploads, or
  // waits for the device. The cpu backend keeps `work` itself, and calls it for each launch.
  virtual std::unique_ptr<Graph> capture(std::function<void()> work) = 0;

  // A device that only notes launches, to run them later, copies the kernel and returns true.
  virtual bool defer(const std::type_info& /*type*/, const void* /*kernel*/, int64_t /*items*/) {
    return false;
  }
};

// Throws DeviceError if the backend was not built or has no card.
std::unique_ptr<Device> open_device(Backend backend, int32_t cpu_lanes = 32);

// A GPU backend that opens, or else the cpu.
Backend best_backend();

// The next two are defined once per backend.
template <Backend kBackend>
std::unique_ptr<Device> open_gpu();
template <Backend kBackend, class Kernel>
void launch_on(Device& device, const Kernel& kernel);

template <class Kernel>
void launch(Device& device, const Kernel& kernel) {
  const int64_t items = kernel.items();
  if (items == 0 || device.defer(typeid(Kernel), &kernel, items)) return;
#if defined(KVPROOF_WITH_CUDA)
  if (device.backend() == Backend::kCuda) return launch_on<Backend::kCuda>(device, kernel);
#endif
#if defined(KVPROOF_WITH_HIP)
  if (device.backend() == Backend::kHip) return launch_on<Backend::kHip>(device, kernel);
#endif
  launch_on<Backend::kCpu>(device, kernel);
}

}  // namespace kvproof::kernels
