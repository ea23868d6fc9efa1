#include "properties/search/last_words.h"

#include <absl/debugging/symbolize.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <dlfcn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <vector>

namespace kvproof::search {
namespace {

std::array<struct sigaction, NSIG> earlier_actions;

void on_fatal_signal(int signal, siginfo_t* info, void* /*context*/) {
  note_stack();
  // A sanitizer may have a handler of its own. A fault comes again by itself, with its address.
  sigaction(signal, &earlier_actions[signal], nullptr);
  if (info->si_code <= 0 || signal == SIGTRAP) std::raise(signal);
}

bool is_in_the_runtime(const void* address) {
  Dl_info found;
  if (dladdr(address, &found) == 0 || found.dli_fname == nullptr) return true;
  return std::ranges::any_of(
      std::array{"/libc.so", "/libpthread.so", "/libstdc++.so", "/libgcc_s.so", "vdso"},
      [&](const char* name) { return absl::StrContains(found.dli_fname, name); });
}

// The innermost first. A stripped program has none.
std::vector<std::string> functions_of(const SharedWhereabouts& whereabouts) {
  constexpr size_t kMostShown = 6;
  const auto count = std::clamp<int64_t>(whereabouts->frame_count, 0, whereabouts->frames.size());
  const auto end = whereabouts->frames.begin() + count;
  std::vector<std::string> names;
  // The handler's own frames end at the C library's return from a signal.
  for (auto frame = std::find_if(whereabouts->frames.begin(), end, is_in_the_runtime);
       frame != end && names.size() < kMostShown; ++frame) {
    std::array<char, 200> name{};
    // A return address may be the first of the next function.
    const char* within = static_cast<const char*>(*frame) - 1;
    if (!is_in_the_runtime(*frame) && absl::Symbolize(within, name.data(), name.size()))
      names.emplace_back(name.data());
  }
  return names;
}

Failure failure_at(const SharedWhereabouts& whereabouts, std::string detail,
                   const std::vector<std::string>& functions) {
  const std::string call = whereabouts->call_name();
  if (!call.empty()) detail = absl::StrCat(call, "(): ", detail);
  for (const std::string& function : functions) absl::StrAppend(&detail, "\n  in ", function);
  return {.detail = std::move(detail), .operations = whereabouts->operation};
}

}  // namespace

void note_stack_on_fatal_signals() {
  // The fault may be that the stack is full.
  static std::array<char, size_t{256} << 10U> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  note_stack();
  struct sigaction action = {};
  action.sa_sigaction = on_fatal_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP})
    sigaction(signal, &action, &earlier_actions[signal]);
}

Failure crash_of(int status, const SharedWhereabouts& whereabouts) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only a keeper gets here, and it has one thread.
  const std::string how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                              : absl::StrCat("exit ", WEXITSTATUS(status));
  const std::vector<std::string> functions = functions_of(whereabouts);
  const std::string call = whereabouts->call_name();
  Failure failure = failure_at(whereabouts, "its process ended: " + how, functions);
  failure.trouble = call.empty() ? how : absl::StrCat(how, " in ", call);
  if (!functions.empty()) failure.place = functions.front();
  return failure;
}

Failure hang_of(Seconds timeout, const SharedWhereabouts& whereabouts) {
  Failure failure =
      failure_at(whereabouts, absl::StrFormat("it did not return within %g s", timeout.count()),
                 functions_of(whereabouts));
  failure.trouble = kHang;
  // A loop is caught in another of its functions each time.
  failure.place = whereabouts->call_name();
  return failure;
}

}  // namespace kvproof::search
