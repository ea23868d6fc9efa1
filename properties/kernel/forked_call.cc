#include "properties/kernel/forked_call.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <memory>
#include <thread>

#include "properties/search/whereabouts.h"

namespace kvproof::contracts {
namespace {

constexpr int64_t kMostGrowthBytes = 256 << 20;

// What the fork leaves in shared memory. The segments follow it.
struct ForkAnswer {
  bool has_segments;
  std::array<char, 255> declined;

  uint8_t* segments() { return reinterpret_cast<uint8_t*>(this + 1); }
};

// Those that no file backs.
int64_t resident_bytes(pid_t process) {
  int64_t all = 0;
  int64_t resident = 0;
  int64_t shared = 0;
  std::ifstream(absl::StrCat("/proc/", process, "/statm")) >> all >> resident >> shared;
  return (resident - shared) * sysconf(_SC_PAGESIZE);
}

// The fork must neither print, nor take part in what its parent says to other processes.
void cut_off_from_parent() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  for (const int fault : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL}) std::signal(fault, SIG_DFL);
  const int nothing = open("/dev/null", O_RDWR);
  for (const int standard : {0, 1, 2}) dup2(nothing, standard);
  if (syscall(SYS_close_range, 3, ~0U, 0) == 0) return;
  for (int file = 3; file < 4096; ++file) close(file);
}

[[noreturn]] void answer_and_exit(const KernelSubject& subject, const Case& call,
                                  ForkAnswer& answer) {
  cut_off_from_parent();
  try {
    const Observation seen = subject.run(call);
    const std::string declined =
        seen.trouble ? "it raises " + seen.trouble->trouble : seen.declined;
    declined.copy(answer.declined.data(), answer.declined.size() - 1);
    uint8_t* next = answer.segments();
    for (const std::vector<Bytes>& memory : seen.segments) {
      for (const Bytes& segment : memory) next = std::ranges::copy(segment, next).out;
    }
    answer.has_segments = declined.empty();
  } catch (...) {
    std::strcpy(answer.declined.data(), "the system maps no such memory");
  }
  _exit(0);
}

// Returns why it had to be ended, if so.
std::string await_fork(pid_t child, int64_t most_bytes, search::Seconds limit, int& status) {
  const auto start = search::Clock::now();
  while (waitpid(child, &status, WNOHANG) == 0) {
    const bool is_late = search::Clock::now() - start > limit;
    if (is_late || resident_bytes(child) > most_bytes) {
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      return is_late ? "it takes too long in a forked process" : "it copies or fills the pool";
    }
    // This wait is no hang of the subject's.
    search::note_operation(search::operation_noted());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return "";
}

}  // namespace

Observation run_forked(const KernelSubject& subject, const Case& call, search::Seconds limit) {
  size_t bytes = sizeof(ForkAnswer);
  for (const Memory& memory : call.memories) {
    for (const Segment& segment : memory.segments) bytes += segment.before.size();
  }
  void* shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return {.declined = "the system maps no such memory"};
  const std::shared_ptr<ForkAnswer> answer(static_cast<ForkAnswer*>(shared),
                                           [bytes](void* address) { munmap(address, bytes); });
  const int64_t most_bytes =
      resident_bytes(getpid()) + kMostGrowthBytes + 8 * static_cast<int64_t>(bytes);
  const pid_t child = subject.fork();
  if (child < 0) return {.declined = "the process cannot fork"};
  if (child == 0) answer_and_exit(subject, call, *answer);

  int status = 0;
  Observation seen{.declined = await_fork(child, most_bytes, limit, status)};
  if (!seen.declined.empty()) return seen;
  if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGSEGV || WTERMSIG(status) == SIGBUS)) {
    return {.trouble = search::Failure{.rule = kTakesEveryInput,
                                       .detail = "it crashed at an address that it does not own",
                                       .trouble = kStrayAccess}};
  }
  if (!answer->has_segments)
    return {.declined = answer->declined[0] != 0 ? answer->declined.data() : "it ends its process"};
  const uint8_t* next = answer->segments();
  for (const Memory& memory : call.memories) {
    std::vector<Bytes>& found = seen.segments.emplace_back();
    for (const Segment& segment : memory.segments) {
      found.emplace_back(next, next + segment.before.size());
      next += segment.before.size();
    }
  }
  return seen;
}

}  // namespace kvproof::contracts
