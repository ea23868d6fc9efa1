// One layer of every group in one tier, at the real strides, with a guard on the bytes that should
// not change. The cpu backend logs its writes. A GPU keeps a shadow copy, and a sweep compares the
// two.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/buffer.h"
#include "kernels/cpu_device.h"
#include "kvproof/config.h"
#include "model/addresses.h"
#include "properties/cache/check_kernels.h"
#include "properties/cache/evidence.h"
#include "properties/cache/tapes/tape_device.h"

namespace kvproof::properties {

enum class Guard : uint8_t {
  kCheapest,     // The log on the cpu; on a GPU a sweep, which a large pool gets only now and then.
  kAlwaysSweep,  // A sweep after every operation, on any backend.
};

class CacheMemory {
 public:
  CacheMemory(kernels::Device& device, const Config& config, Tier tier, Guard guard);
  ~CacheMemory();
  CacheMemory(const CacheMemory&) = delete;
  CacheMemory& operator=(const CacheMemory&) = delete;

  kernels::Span<uint8_t> bytes(int32_t group) const;

  void expect_write(int32_t group, model::ByteRange range);
  // Once all work is done: the first byte written that was not expected, as far as it looks. A tape
  // that judges itself sets its alarm instead.
  std::optional<StrayWrite> find_stray_write();
  // Whether an operation has gone unswept.
  bool owes_sweep() const { return unswept_operations_ > 0; }
  std::optional<StrayWrite> sweep();

 private:
  // All tensors lie in one buffer.
  struct Tensor {
    int32_t pool;
    int32_t index;
    ByteOffset origin;
    Extent extent;
  };

  void join_expected();
  std::optional<StrayWrite> search_log();
  std::optional<StrayWrite> stray_write_at(int64_t offset) const;

  kernels::Device& device_;
  kernels::CpuDevice* logging_device_;  // Null when sweeping.
  bool is_on_tape_ = dynamic_cast<TapeDevice*>(&device_) != nullptr;
  TapeDevice* judge_ = TapeDevice::judging(device_);
  Guard guard_;
  std::vector<Tensor> tensors_;
  std::vector<int32_t> tensor_of_group_;
  kernels::Buffer<uint8_t> memory_;
  std::vector<Extent> expected_;
  std::vector<kernels::Access> log_;
  kernels::Buffer<uint8_t> shadow_;
  kernels::Buffer<Extent> extents_;
  kernels::ErrorWords changed_;
  int64_t unswept_operations_ = 0;
};

}  // namespace kvproof::properties
