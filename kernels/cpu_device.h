// The backend that needs no GPU, and sees what a GPU hides: every access is checked against its
// buffer and recorded, and a launch fails if one warp writes what another reads or writes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "kernels/ordered_device.h"

namespace kvproof::kernels {

// A kernel did what is undefined on a GPU.
struct AccessError : std::runtime_error {
  enum class Kind : uint8_t { kOutOfBounds, kConflict };

  AccessError(Kind what_kind, const std::string& what) : runtime_error(what), kind(what_kind) {}
  Kind kind;
};

struct Access {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  int64_t item = 0;
};

class CpuDevice : public OrderedDevice {
 public:
  explicit CpuDevice(int32_t lanes)
      : CpuDevice(lanes, std::make_shared<CpuStreams>(), std::make_shared<Card>()) {}

  Backend backend() const override { return Backend::kCpu; }
  std::string description() const override;
  void* allocate(int64_t bytes) override;
  // Releasing device memory as pinned, or the reverse, aborts the process, as a wrong free() would.
  void release(void* memory) noexcept override { release_as(false, memory); }
  void* allocate_pinned(int64_t bytes) override;
  void release_pinned(void* memory) noexcept override { release_as(true, memory); }
  void fill(void* memory, uint8_t byte, int64_t bytes) override;
  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, const void* from, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  std::unique_ptr<Device> open_stream() override;

  int32_t lanes() const { return lanes_; }
  // From now on, launches on any stream of the card append their writes to the log.
  void start_log(std::vector<Access>& log) { card_->logs.push_back(&log); }
  void stop_log(std::vector<Access>& log) { std::erase(card_->logs, &log); }

  // For cpu_warp.h.
  void begin_launch();
  void record_read(const Access& access) {
    if (next_read_ == reads_end_) grow_reads();
    *next_read_++ = access;
  }
  void record_write(const Access& access) {
    // A write often continues the last.
    if (!writes_.empty() && writes_.back().item == access.item &&
        writes_.back().end == access.begin) {
      writes_.back().end = access.end;
    } else {
      writes_.push_back(access);
    }
  }
  void end_launch();

 private:
  struct Card {
    std::vector<std::vector<Access>*> logs;
    std::vector<void*> pinned;
  };

  CpuDevice(int32_t lanes, std::shared_ptr<CpuStreams> streams, std::shared_ptr<Card> card);

  void release_as(bool is_pinned, void* memory) noexcept;

  void grow_reads();

  int32_t lanes_;
  std::shared_ptr<Card> card_;
  // Filled up to `next_read_`. Every load of a kernel comes here, and push_back is not inlined.
  std::vector<Access> reads_;
  Access* next_read_ = nullptr;
  Access* reads_end_ = nullptr;
  std::vector<Access> writes_;
};

[[noreturn]] void throw_out_of_bounds(int64_t offset_bytes, int64_t bytes, int64_t buffer_bytes);
[[noreturn]] void throw_misaligned(int64_t offset_bytes, int64_t alignment);

}  // namespace kvproof::kernels
