#include "properties/kernel/guard_watch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace kvproof::contracts {

// A signal handler can reach only what is global.
struct GuardState {
  std::mutex mutex;
  std::array<Extent, 256> memories;  // Their offsets are addresses.
  std::atomic<size_t> count;
  std::atomic<int64_t> touched;  // The first address, or 0.
  int64_t page_bytes = sysconf(_SC_PAGESIZE);
  struct sigaction before = {};

  // Of the memory whose guards hold the address, or `count`.
  size_t owner_of(int64_t address) const {
    for (size_t at = 0; at < count; ++at) {
      const int64_t begin = memories[at].offset / page_bytes * page_bytes;
      const int64_t end =
          (memories[at].offset + memories[at].bytes + page_bytes - 1) / page_bytes * page_bytes;
      if (begin - kGuardBytes <= address && address < end + kGuardBytes) return at;
    }
    return count;
  }
};

namespace {

GuardState& guard_state() {
  static GuardState state;
  return state;
}

void on_guard_fault(int signal, siginfo_t* info, void* context) {
  GuardState& state = guard_state();
  const auto address = reinterpret_cast<int64_t>(info->si_addr);
  char* page = static_cast<char*>(info->si_addr) - address % state.page_bytes;
  if (info->si_code > 0 && state.owner_of(address) < state.count &&
      mprotect(page, state.page_bytes, PROT_READ | PROT_WRITE) == 0) {
    int64_t none = 0;
    state.touched.compare_exchange_strong(none, address);
  } else if ((state.before.sa_flags & SA_SIGINFO) != 0) {
    state.before.sa_sigaction(signal, info, context);
  } else {
    // The instruction then faults again.
    sigaction(signal, &state.before, nullptr);
    if (info->si_code <= 0) raise(signal);
  }
}

}  // namespace

GuardWatch::GuardWatch() : lock_(guard_state().mutex, std::try_to_lock), state_(guard_state()) {
  if (!is_on()) return;
  state_.count = 0;
  state_.touched = 0;
  struct sigaction action = {};
  action.sa_sigaction = on_guard_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &state_.before);
}

GuardWatch::~GuardWatch() {
  if (is_on()) sigaction(SIGSEGV, &state_.before, nullptr);
}

void GuardWatch::add(uintptr_t address, int64_t bytes) {
  state_.memories.at(state_.count) = {static_cast<int64_t>(address), bytes};
  ++state_.count;
}

std::optional<Byte> GuardWatch::first_touched() const {
  if (state_.touched == 0) return {};
  const size_t memory = state_.owner_of(state_.touched);
  return Byte{memory, state_.touched - state_.memories[memory].offset};
}

}  // namespace kvproof::contracts
