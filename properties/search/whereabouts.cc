#include "properties/search/whereabouts.h"

#include <absl/cleanup/cleanup.h>
#include <execinfo.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace kvproof::search {
namespace {

Whereabouts* claimed = nullptr;

[[noreturn]] void fail_to_share() {
  throw std::system_error(errno, std::generic_category(), "cannot share memory with a worker");
}

// New pages are zero, which is how every field starts.
Whereabouts* mapped(int flags, int descriptor) {
  void* memory =
      mmap(nullptr, sizeof(Whereabouts), PROT_READ | PROT_WRITE, MAP_SHARED | flags, descriptor, 0);
  if (memory == MAP_FAILED) fail_to_share();
  return static_cast<Whereabouts*>(memory);
}

Whereabouts* mapped_file(const std::string& file) {
  const int descriptor = open(file.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) fail_to_share();
  const absl::Cleanup closing = [&] { close(descriptor); };
  if (ftruncate(descriptor, sizeof(Whereabouts)) != 0) fail_to_share();
  return mapped(0, descriptor);
}

}  // namespace

void Whereabouts::reset() {
  operation = 0;
  is_importing = false;
  call[0] = '\0';
  frame_count = 0;
}

std::string Whereabouts::call_name() const { return {call.begin(), std::ranges::find(call, '\0')}; }

SharedWhereabouts::SharedWhereabouts() : shared_(mapped(MAP_ANONYMOUS, -1)) {}

SharedWhereabouts::SharedWhereabouts(const std::string& file) : shared_(mapped_file(file)) {}

SharedWhereabouts::~SharedWhereabouts() { munmap(shared_, sizeof(Whereabouts)); }

void SharedWhereabouts::claim() const { claimed = shared_; }

void note_operation(int64_t number) {
  if (claimed == nullptr) return;
  claimed->operation = number;
  ++claimed->beats;
}

int64_t operation_noted() { return claimed == nullptr ? 0 : claimed->operation.load(); }

void note_call(std::string_view method) {
  if (claimed == nullptr) return;
  claimed->call[method.copy(claimed->call.data(), claimed->call.size() - 1)] = '\0';
}

void note_stack() {
  if (claimed == nullptr) return;
  claimed->frame_count = backtrace(claimed->frames.data(), std::ssize(claimed->frames));
}

}  // namespace kvproof::search
