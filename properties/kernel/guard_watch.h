// Notices an access to the guard pages around some arrays, and lets the subject go on.
//
// The handler of the fault opens the page and returns. So the subject stays in this process, and
// may have threads. Any other fault goes to the handler that was there before.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "properties/kernel/case.h"

namespace kvproof::contracts {

// On each side of an array. _kernel/harness.py has the same.
inline constexpr int64_t kGuardBytes = 16 << 20;

struct GuardState;

class GuardWatch {
 public:
  GuardWatch();
  ~GuardWatch();
  GuardWatch(const GuardWatch&) = delete;
  GuardWatch& operator=(const GuardWatch&) = delete;

  // Not if another thread has a watch. Then nothing below may be used.
  bool is_on() const { return lock_.owns_lock(); }
  // The memories of a case, in their order.
  void add(uintptr_t address, int64_t bytes);
  // Its offset lies outside that memory.
  std::optional<Byte> first_touched() const;

 private:
  std::unique_lock<std::mutex> lock_;
  GuardState& state_;
};

}  // namespace kvproof::contracts
