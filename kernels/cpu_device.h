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

#include "kernels/cpu_streams.h"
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
  explicit CpuDevice(int32_t lanes) : CpuDevice(lanes, std::make_shared<Card>()) {}
  ~CpuDevice() override { card_->streams.close(stream_); }
  CpuDevice(const CpuDevice&) = delete;
  CpuDevice& operator=(const CpuDevice&) = delete;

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
  std::unique_ptr<Event> make_event() override;
  void record(Event& event) override;
  void wait(Event& event) override;
  std::unique_ptr<Graph> capture(std::function<void()> work) override;

  int32_t lanes() const { return lanes_; }
  // For all streams of the card; see CpuStreams.
  void hold_work(std::optional<uint64_t> order) { card_->streams.hold(order); }
  // From now on, launches on any stream of the card append their writes to the log.
  void start_log(std::vector<Access>& log) { card_->logs.push_back(&log); }
  void stop_log(std::vector<Access>& log) { std::erase(card_->logs, &log); }

  // For cpu_warp.h.
  template <class Work>
  void enqueue(Work work) {
    card_->streams.holds() ? card_->streams.push(stream_, std::move(work), {}) : work();
  }
  void begin_launch();
  void record_read(Access access) { append(reads_, access); }
  void record_write(Access access) { append(writes_, access); }
  void end_launch();

 private:
  struct Card {
    CpuStreams streams;
    std::vector<std::vector<Access>*> logs;
    std::vector<void*> pinned;
  };

  CpuDevice(int32_t lanes, std::shared_ptr<Card> card);

  void release_as(bool is_pinned, void* memory) noexcept;

  static void append(std::vector<Access>& log, const Access& access) {
    // Lanes alternate between a few arrays, so an access usually continues one of the last few.
    Access* const end = log.data() + log.size();
    for (Access *recent = end, *last = end - std::min<size_t>(log.size(), 4); recent != last;) {
      if ((--recent)->item != access.item) break;
      if (access.begin - recent->begin <= recent->end - recent->begin) {
        recent->end = std::max(recent->end, access.end);
        return;
      }
    }
    log.push_back(access);
  }

  int32_t lanes_;
  std::shared_ptr<Card> card_;
  size_t stream_ = card_->streams.open();
  std::vector<Access> reads_;
  std::vector<Access> writes_;
};

[[noreturn]] void throw_out_of_bounds(int64_t offset_bytes, int64_t bytes, int64_t buffer_bytes);
[[noreturn]] void throw_misaligned(int64_t offset_bytes, int64_t alignment);

}  // namespace kvproof::kernels
