// A device that runs nothing, but writes its work to the last tape of a deck. The host puts the
// work of its streams into one order, as it does for the cpu backend.
//
// Its pinned memory is the host's alone: `copy` can read it, but no kernel can.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/ordered_device.h"
#include "properties/cache/tapes/deck.h"

namespace kvproof::properties {

class TapeDevice final : public kernels::OrderedDevice {
 public:
  enum class Judge : uint8_t {
    kHost,    // Each download plays the tape so far. This is slow, and says what is wrong.
    kDevice,  // The tape holds what is expected, and has one alarm. Nothing can be downloaded.
  };

  // The deck must outlive it.
  TapeDevice(Deck& deck, Judge judge);

  // The device as a tape that judges itself, or null if it is none.
  static TapeDevice* judging(kernels::Device& device);

  ErrorWord alarm() const { return card_->deck.alarm(); }
  // Stands in for a download: once all earlier work is done, the alarm is set if the two differ.
  template <class T>
  void expect(Span<const T> found, const std::vector<T>& expected) {
    static_assert(sizeof(T) % sizeof(uint32_t) == 0);
    expect_bytes({reinterpret_cast<const uint8_t*>(found.data), found.size * int64_t{sizeof(T)}},
                 {reinterpret_cast<const uint8_t*>(expected.data()), expected.size() * sizeof(T)});
  }

  kernels::Backend backend() const override { return card_->deck.card().backend(); }
  std::string description() const override { return card_->deck.card().description(); }
  void* allocate(int64_t bytes) override { return card_->deck.allocate(bytes); }
  void release(void* /*memory*/) noexcept override {}
  void* allocate_pinned(int64_t bytes) override;
  void release_pinned(void* /*memory*/) noexcept override {}
  void fill(void* memory, uint8_t byte, int64_t bytes) override;
  void upload(void* to, const void* from, int64_t bytes) override;
  void download(void* to, const void* from, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  std::unique_ptr<Device> open_stream() override;
  bool defer(const std::type_info& type, const void* kernel, int64_t items) override;

 private:
  struct Card {
    Deck& deck;
    Judge judge;
    std::vector<std::vector<uint8_t>> pinned;
  };

  TapeDevice(std::shared_ptr<kernels::CpuStreams> streams, std::shared_ptr<Card> card)
      : OrderedDevice(std::move(streams)), card_(std::move(card)) {}

  void expect_bytes(Span<const uint8_t> found, std::span<const uint8_t> expected);
  // Calls `use` with the bytes as they are now, when the stream gets there.
  template <class Use>
  void enqueue_with(const void* from, int64_t bytes, Use use);

  std::shared_ptr<Card> card_;
};

}  // namespace kvproof::properties
