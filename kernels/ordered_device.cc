#include "kernels/ordered_device.h"

#include <chrono>

namespace kvproof::kernels {
namespace {

struct HostEvent final : Event {
  explicit HostEvent(CpuStreams& its_streams) : streams(its_streams) {}
  void synchronize() override { streams.run_until(mark); }

  CpuStreams& streams;
  CpuStreams::Mark mark;
};

struct HostGraph final : Graph {
  explicit HostGraph(std::function<void()> its_work) : work(std::move(its_work)) {}
  void launch() override { work(); }
  double timed_launch() override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  std::function<void()> work;
};

}  // namespace

std::unique_ptr<Event> OrderedDevice::make_event() {
  return std::make_unique<HostEvent>(*streams_);
}

void OrderedDevice::record(Event& event) {
  static_cast<HostEvent&>(event).mark = streams_->end_of(stream_);
}

void OrderedDevice::wait(Event& event) {
  if (streams_->holds()) streams_->push(stream_, {}, static_cast<HostEvent&>(event).mark);
}

std::unique_ptr<Graph> OrderedDevice::capture(std::function<void()> work) {
  return std::make_unique<HostGraph>(std::move(work));
}

}  // namespace kvproof::kernels
