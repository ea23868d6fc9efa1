// The backend that needs no GPU, and sees what a GPU hides: every access is checked against its
// buffer and recorded, and a launch fails if one warp writes what another reads or writes.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "kernels/device.h"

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

class CpuDevice : public Device {
 public:
  explicit CpuDevice(int32_t lanes);

  Backend backend() const override { return Backend::kCpu; }
  std::string description() const override;
  void* allocate(int64_t bytes) override;
  void release(void* memory) noexcept override;
  void fill(void* memory, uint8_t byte, int64_t bytes) override;
  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, const void* from, int64_t bytes) override;

  int32_t lanes() const { return lanes_; }
  // Later launches append their writes to `log`, until it is set to null.
  void log_writes(std::vector<Access>* log) { write_log_ = log; }

  // For cpu_warp.h.
  void begin_launch();
  void record_read(Access access) { record(reads_, access); }
  void record_write(Access access) { record(writes_, access); }
  void end_launch();

 private:
  static void record(std::vector<Access>& log, Access access) {
    // Lanes take turns between a few arrays, so the access to extend is among the last few.
    const size_t count = log.size();
    for (size_t back = 1; back <= 6 && back <= count; ++back) {
      Access& recent = log[count - back];
      if (recent.item != access.item) break;
      if (recent.begin <= access.begin && access.begin <= recent.end) {
        if (access.end > recent.end) recent.end = access.end;
        return;
      }
    }
    log.push_back(access);
  }

  int32_t lanes_;
  std::vector<Access> reads_;
  std::vector<Access> writes_;
  std::vector<Access>* write_log_ = nullptr;
};

[[noreturn]] void throw_out_of_bounds(int64_t offset_bytes, int64_t bytes, int64_t buffer_bytes);
[[noreturn]] void throw_misaligned(int64_t offset_bytes, int64_t alignment);

}  // namespace kvproof::kernels
