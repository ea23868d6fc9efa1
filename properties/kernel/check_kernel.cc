// Runs cases for a subject in C++.
#include "kvproof/check_kernel.h"

#include <absl/strings/str_cat.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "base/words.h"
#include "properties/kernel/domain.h"
#include "properties/search/library.h"

namespace kvproof {
namespace {

using absl::StrCat;
using contracts::Case;
using contracts::Observation;

class HostMemory : public KernelMemory {
 public:
  void* allocate(int64_t bytes) override { return ::operator new(bytes, kAlignment); }
  void release(void* memory) noexcept override { ::operator delete(memory, kAlignment); }
  void upload(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  void download(void* to, const void* from, int64_t bytes) override { upload(to, from, bytes); }
  void wait() override {}

 private:
  static constexpr std::align_val_t kAlignment{256};
};

// Only the pages that are touched exist. Each allocation lies against a guard page.
class SparseMemory final : public HostMemory {
 public:
  explicit SparseMemory(bool guard_before, contracts::GuardWatch* watch = nullptr)
      : guard_before_(guard_before), watch_(watch) {}

  void* allocate(int64_t bytes) override {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t inner = (bytes + page - 1) / page * page;
    const size_t all = inner + 2 * contracts::kGuardBytes;
    void* mapped =
        mmap(nullptr, all, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    std::shared_ptr<void> mapping(mapped, [all](void* address) { munmap(address, all); });
    char* first = static_cast<char*>(mapped) + contracts::kGuardBytes;
    if (mprotect(first, inner, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    if (!guard_before_) first += inner - bytes;
    if (watch_ != nullptr) watch_->add(reinterpret_cast<uintptr_t>(first), bytes);
    mappings_[first] = std::move(mapping);
    return first;
  }
  void release(void* memory) noexcept override { mappings_.erase(memory); }

 private:
  bool guard_before_;
  contracts::GuardWatch* watch_;
  std::map<void*, std::shared_ptr<void>> mappings_;
};

template <class Value>
const Value& find(const std::map<std::string, Value>& named, const std::string& name,
                  const char* kind) {
  const auto found = named.find(name);
  if (found != named.end()) return found->second;
  std::string text = StrCat("this kernel has no ", kind, " called \"", name, "\"; it has");
  for (const auto& [known, value] : named) absl::StrAppend(&text, " ", known);
  throw std::invalid_argument(text);
}

}  // namespace

// A case's memories, set up for the call.
class LoadedCase {
 public:
  LoadedCase(const Case& loaded, KernelMemory& memory) : case_(loaded), memory_(memory) {
    for (const contracts::Memory& one : case_.memories) {
      bases_.emplace_back(allocate(one), [&memory](uint8_t* base) { memory.release(base); });
      for (const auto& [offset, before, after] : one.segments) {
        if (!before.empty())
          memory.upload(bases_.back().get() + offset, before.data(), std::ssize(before));
      }
    }
    memory.wait();
  }

  Arguments arguments() const {
    std::map<std::string, Array> arrays;
    std::map<std::string, double> numbers;
    for (const contracts::View& view : case_.views) {
      arrays[view.name] = {bases_[view.memory].get() + view.offset, view.dtype, view.shape,
                           view.strides};
    }
    for (const auto& [name, number] : case_.numbers) {
      numbers[name] = std::visit([](auto value) { return static_cast<double>(value); }, number);
    }
    return {std::move(arrays), std::move(numbers)};
  }

  Observation observe(const Arguments& given) const {
    Observation observation;
    for (const auto& [name, is_asked] : *given.is_asked_) {
      if (is_asked) observation.asked.insert(name);
    }
    for (size_t index = 0; index < bases_.size(); ++index) {
      std::vector<contracts::Bytes>& segments = observation.segments.emplace_back();
      for (const auto& [offset, before, after] : case_.memories[index].segments) {
        contracts::Bytes& bytes = segments.emplace_back(before.size());
        if (!bytes.empty())
          memory_.download(bytes.data(), bases_[index].get() + offset, std::ssize(bytes));
      }
    }
    return observation;
  }

 private:
  uint8_t* allocate(const contracts::Memory& one) const {
    std::string why = "it returned null";
    try {
      if (void* base = memory_.allocate(std::max<int64_t>(one.bytes, 16)))
        return static_cast<uint8_t*>(base);
    } catch (const std::exception& error) {
      why = error.what();
    }
    const auto view = std::ranges::find(case_.views, bases_.size(), &contracts::View::memory);
    throw std::invalid_argument(StrCat("conventions: there is no memory for the ",
                                       properties::with_commas(one.bytes), " bytes of ", view->name,
                                       " (", why, "); lower max_cache_bytes"));
  }

  const Case& case_;
  KernelMemory& memory_;
  std::vector<std::shared_ptr<uint8_t>> bases_;
};

namespace {

// What the action threw, if anything.
std::optional<std::string> exception_of(const std::function<void()>& action) {
  try {
    action();
    return {};
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "something that is no std::exception";
  }
}

Observation run(const Case& one, const std::function<void(const Arguments&)>& subject,
                KernelMemory& memory) {
  const LoadedCase loaded(one, memory);
  const Arguments arguments = loaded.arguments();
  const std::optional<std::string> thrown = exception_of([&] { subject(arguments); });
  const std::optional<std::string> failed = exception_of([&] { memory.wait(); });
  if (!thrown && !failed) return loaded.observe(arguments);
  // After an illegal address, a GPU fails every call until the process ends.
  const bool is_fatal = exception_of([&] { memory.wait(); }).has_value();
  return {.trouble = search::Failure{
              .rule = contracts::kTakesEveryInput,
              .detail = thrown ? "it threw: " + *thrown : "the device failed: " + *failed,
              .trouble = thrown ? "exception" : "device error",
              .is_fatal = is_fatal}};
}

}  // namespace

Arguments::Arguments(std::map<std::string, Array> arrays, std::map<std::string, double> numbers)
    : arrays_(std::move(arrays)),
      numbers_(std::move(numbers)),
      is_asked_(std::make_shared<std::map<std::string, std::atomic<bool>>>()) {
  for (const auto& [name, array] : arrays_) is_asked_->try_emplace(name);
  for (const auto& [name, number] : numbers_) is_asked_->try_emplace(name);
}

const Array& Arguments::array(const std::string& name) const {
  const Array& found = find(arrays_, name, "array");
  is_asked_->at(name).store(true, std::memory_order_relaxed);
  return found;
}

double Arguments::real(const std::string& name) const {
  const double found = find(numbers_, name, "number");
  is_asked_->at(name).store(true, std::memory_order_relaxed);
  return found;
}

void* Arguments::address(const std::string& name, int64_t element_bytes) const {
  const Array& found = array(name);
  if (size_of(found.dtype) == element_bytes) return found.address;
  throw std::invalid_argument(
      StrCat(name, " holds ", name_of(found.dtype), ", not elements of ", element_bytes, " bytes"));
}

KernelReport check_kernel(std::string_view kernel,
                          const std::function<void(const Arguments&)>& subject,
                          const Conventions& conventions, const KernelOptions& options) {
  HostMemory host;
  SparseMemory sparse(true);
  // A sanitizer watches only what `new` allocates.
  const bool is_own = options.memory == nullptr && options.poisoned_zones;
  const Conventions usual;
  const auto memory_for = [&](const Case& one) -> KernelMemory& {
    if (options.memory != nullptr) return *options.memory;
    const bool is_large = one.is_enlarged || conventions.max_cache_bytes > usual.max_cache_bytes;
    return is_own && is_large ? sparse : host;
  };
  contracts::KernelSubject checked{
      .contract = std::string(kernel),
      .name = "the subject",
      .conventions = conventions,
      .run = [&](const Case& one) { return run(one, subject, memory_for(one)); },
      .poisoned_zones = options.poisoned_zones,
      .detectors = options.poisoned_zones
                       ? "poisoned zones (a read that is discarded needs a sanitizer)"
                       : "exact allocations, for a sanitizer that the program runs under",
      .enlarges_pools = conventions.max_cache_bytes == usual.max_cache_bytes,
      .adds_windows = conventions.window_tokens == usual.window_tokens,
      .adds_page_sizes = conventions.page_tokens == usual.page_tokens};
  if (is_own) {
    checked.run_guarded = [&](const Case& one, bool guard_before, contracts::GuardWatch& watch) {
      SparseMemory guarded(guard_before, &watch);
      run(one, subject, guarded);
    };
  }
  const auto domain = contracts::kernel_domain(std::move(checked));
  if (options.cases < 1) throw std::invalid_argument("cases must be at least 1");
  const search::Conclusion found = search::conclude(domain, options.timeout,
                                                    {.seed = options.seed,
                                                     .histories = options.cases,
                                                     .shrink_time = options.shrink_time,
                                                     .out = options.out},
                                                    options.replay);
  return {found.rule(),  found.text,   found.histories,
          found.reached, found.file(), found.is_undecided};
}

}  // namespace kvproof
