// Stands in for an inference engine: runs a manager's commands on a device, and gathers evidence.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "properties/group_runners.h"

namespace kvproof::properties {

class Engine {
 public:
  // The device and the config must outlive it.
  Engine(kernels::Device& device, const Config& config, std::vector<kernels::TableLayout> layouts,
         Guard guard);

  // The manager's part of the evidence must have passed its checks.
  DeviceEvidence run(const Evidence& evidence, int64_t operation_number);
  const TableCells& tables() const { return cells_; }
  CacheMemory& memory() { return memory_; }

 private:
  void run_commands(const Evidence& evidence, DeviceEvidence& seen);
  void run_step(const Step& step, const std::vector<BatchRow>& batch, DeviceEvidence& seen);
  void copy_states(const std::vector<StateCopy>& copies);
  void expect_step_writes(const Step& step, const CacheView& before);
  void expect_state_writes(const Evidence& evidence);
  void read_error_words(DeviceEvidence& seen);

  kernels::Device& device_;
  const Config& config_;
  TableCells cells_;
  impl::DeviceTables tables_;
  CacheMemory memory_;
  Provenance provenance_;
  kernels::ErrorWords words_;
  kernels::Buffer<Digest> digests_;
  kernels::Buffer<kernels::BlockCopy> copies_;
  std::vector<std::unique_ptr<GroupRunner>> runners_;  // By group.
};

}  // namespace kvproof::properties
