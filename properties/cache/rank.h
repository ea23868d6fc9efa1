// One rank of an engine: its memory, its executor, and the work that it has queued.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "properties/cache/group_runners.h"
#include "properties/cache/implementation.h"

namespace kvproof::properties {

class Rank {
 public:
  // The streams, the config and the provenance must outlive it.
  Rank(impl::Streams streams, const Config& config, int32_t rank,
       const Implementation& implementation, Provenance& provenance, Guard guard);

  // The manager's part of the evidence must have passed its checks. Waits only if the executor
  // does.
  void enqueue(const Evidence& evidence);
  // Waits for all work. Returns what came of each operation since the last call, of at least one.
  std::vector<DeviceEvidence> drain();
  // In the place of `drain`, on a tape that judges itself. Takes the evidence of those operations.
  void expect(std::span<const Evidence> queued);
  // Whether the sweep that a large pool may still owe finds nothing.
  bool sweeps_clean();

 private:
  // What one operation's work leaves for the host to see.
  struct Results {
    kernels::ErrorWords words;
    kernels::Buffer<Digest> digests;
    kernels::Buffer<Slot> slots;
    std::vector<std::unique_ptr<GroupRunner>> runners;  // By group; made for its first step.
    bool has_step = false;
  };

  std::vector<impl::Layer> layers() const;
  ErrorWord word(const Results& results, int32_t index) const {
    return judge_ != nullptr ? judge_->alarm() : results.words[index];
  }
  void run_step(const Step& step, const std::vector<BatchRow>& batch, Results& results);
  DeviceEvidence collect(Results& results);

  kernels::Device& device_;
  TapeDevice* judge_ = TapeDevice::judging(device_);
  std::shared_ptr<const Launcher> launcher_;
  const Config& config_;
  int32_t rank_;
  Provenance& provenance_;
  TableCells cells_;
  std::vector<std::unique_ptr<CacheMemory>>
      memories_;  // By tier; the host's only if it has blocks.
  std::vector<std::unique_ptr<Results>> results_;
  size_t queued_ = 0;
  impl::Executor executor_;  // Last, so that it waits for the work before any memory goes.
};

}  // namespace kvproof::properties
