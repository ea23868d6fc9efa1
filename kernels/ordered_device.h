// A device whose streams and events are kept by the host, which can so choose the order of their
// work.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "kernels/cpu_streams.h"
#include "kernels/device.h"

namespace kvproof::kernels {

class OrderedDevice : public Device {
 public:
  ~OrderedDevice() override { streams_->close(stream_); }
  OrderedDevice(const OrderedDevice&) = delete;
  OrderedDevice& operator=(const OrderedDevice&) = delete;

  std::unique_ptr<Event> make_event() override;
  void record(Event& event) override;
  void wait(Event& event) override;
  std::unique_ptr<Graph> capture(std::function<void()> work) override;

  // For all streams of the card; see CpuStreams.
  void hold_work(std::optional<uint64_t> order) { streams_->hold(order); }

  template <class Work>
  void enqueue(Work work) {
    streams_->holds() ? streams_->push(stream_, std::move(work), {}) : work();
  }
  // Does all of this stream's work so far.
  void catch_up() { streams_->run_until(streams_->end_of(stream_)); }

 protected:
  explicit OrderedDevice(std::shared_ptr<CpuStreams> streams) : streams_(std::move(streams)) {}

  const std::shared_ptr<CpuStreams>& streams() const { return streams_; }

 private:
  std::shared_ptr<CpuStreams> streams_;
  size_t stream_ = streams_->open();
};

}  // namespace kvproof::kernels
