// Where a worker is, in memory that it shares with its parent. A crash or a hang leaves that
// behind.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

namespace kvproof::search {

struct Whereabouts {
  std::atomic<int64_t> beats;      // Goes up with every sign of progress.
  std::atomic<int64_t> operation;  // From 1. Zero before the first.
  std::atomic<bool> is_importing;  // That time does not count against a subject.
  std::array<char, 32> call;       // The subject's method that is running, if any.
  // The stack of a worker in C++, once a signal has ended it.
  std::array<void*, 48> frames;
  int32_t frame_count;

  void reset();
  std::string call_name() const;
};

class SharedWhereabouts {
 public:
  // Both throw std::system_error. The first is shared with forked processes.
  SharedWhereabouts();
  explicit SharedWhereabouts(const std::string& file);
  ~SharedWhereabouts();
  SharedWhereabouts(const SharedWhereabouts&) = delete;
  SharedWhereabouts& operator=(const SharedWhereabouts&) = delete;

  Whereabouts* operator->() const { return shared_; }
  // Makes this process the worker, for the functions below. It must live as long as the process.
  void claim() const;

 private:
  Whereabouts* shared_;
};

// Outside a worker, these do nothing.
void note_operation(int64_t number);
// The last, also if a fork of this process noted it.
int64_t operation_noted();
// With no name, when the call has returned.
void note_call(std::string_view method);
// Safe in a signal handler, once it has been called outside one.
void note_stack();

}  // namespace kvproof::search
