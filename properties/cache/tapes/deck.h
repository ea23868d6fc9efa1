// Holds the tapes of several histories, and the memory that they work on, and plays them all in one
// launch.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <typeinfo>
#include <vector>

#include "kernels/buffer.h"
#include "properties/cache/check_kernels.h"

namespace kvproof::properties {

inline constexpr int32_t kMostTapes = 32;

// The history is too large for one block of threads, or does what a tape cannot.
struct UnfitForTape : std::exception {};

class Deck {
 public:
  struct Kind {
    int32_t index;  // In TapedKernels.
    int32_t bytes;
  };
  // Throws UnfitForTape for a kernel that no tape can hold.
  static Kind kind_of(const std::type_info& kernel);

  // The card must outlive it.
  explicit Deck(kernels::Device& card);

  kernels::Device& card() const { return card_; }

  bool has_room() const;
  // There must be room.
  void start_tape();
  void drop_tape();

  // These are for the last tape, and throw UnfitForTape at its limits.
  // Zeroed, once the tape has been played up to here.
  void* allocate(int64_t bytes);
  void append(Kind kind, const void* kernel, int64_t items, std::span<const uint8_t> given = {});
  template <class Kernel>
  void append(const Kernel& kernel, std::span<const uint8_t> given = {}) {
    static const Kind kind = kind_of(typeid(Kernel));
    append(kind, &kernel, kernel.items(), given);
  }
  // For its kernels to report to.
  ErrorWord alarm() const { return alarms_[std::ssize(tapes_) - 1]; }

  // Plays what has not been played, and waits for it.
  void play();
  // Also empties the deck. Says of each tape whether its alarm is set.
  std::vector<bool> play_and_eject();

 private:
  struct Tape {
    Extent unplayed;  // On the reel.
    int64_t first_reel_byte = 0;
    Extent memory;
    int64_t rounds = 0;
  };

  kernels::Device& card_;
  std::vector<Tape> tapes_;
  kernels::Buffer<uint8_t> host_reel_;
  kernels::Buffer<uint8_t> reel_;
  kernels::Buffer<uint8_t> memory_;
  kernels::ErrorWords alarms_;
  std::unique_ptr<kernels::Event> played_ = card_.make_event();
};

}  // namespace kvproof::properties
