// Stands in for an inference engine: runs a manager's commands on every rank, all on one card, and
// gathers evidence.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "properties/cache/rank.h"
#include "properties/histories/history.h"

namespace kvproof::properties {

class Engine {
 public:
  // The device and the config must outlive it.
  Engine(kernels::Device& device, const Config& config, const Implementation& implementation,
         Queueing queue, Guard guard);
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Takes every operation that has passed the checks of the manager. Returns whether the device has
  // anything to show for it.
  bool enqueue(const Evidence& evidence, int64_t operation_number);
  // Waits for all work, of which there must be some. Returns what came of it, by operation and
  // rank.
  std::vector<std::vector<DeviceEvidence>> drain();
  // Whether the device is a tape that judges itself. It then takes `expect` in the place of
  // `drain`.
  bool is_judged_on_tape() const { return is_judged_on_tape_; }
  void expect(std::span<const Evidence> queued);
  // Whether the sweep that a large pool may still owe finds nothing.
  bool sweeps_clean();

 private:
  kernels::Device& compute_;
  kernels::OrderedDevice* ordered_ = dynamic_cast<kernels::OrderedDevice*>(&compute_);
  bool is_judged_on_tape_ = TapeDevice::judging(compute_) != nullptr;
  std::unique_ptr<kernels::Device> upload_ = compute_.open_stream();
  std::unique_ptr<kernels::Device> transfer_ = compute_.open_stream();
  Queueing queue_;
  Provenance provenance_;
  std::vector<std::unique_ptr<Rank>> ranks_;
  size_t queued_ = 0;
  uint64_t drains_ = 0;
  std::optional<DeviceEvidence> access_error_;
};

}  // namespace kvproof::properties
