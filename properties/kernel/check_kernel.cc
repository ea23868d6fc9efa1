// Runs cases for a subject in C++.
#include "kvproof/check_kernel.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "properties/kernel/domain.h"
#include "properties/search/library.h"

namespace kvproof {
namespace {

using absl::StrCat;
using contracts::Case;
using contracts::Observation;

class HostMemory final : public KernelMemory {
 public:
  void* allocate(int64_t bytes) override { return ::operator new(bytes, kAlignment); }
  void release(void* memory) noexcept override { ::operator delete(memory, kAlignment); }
  void upload(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  void download(void* to, const void* from, int64_t bytes) override { upload(to, from, bytes); }
  void wait() override {}

 private:
  static constexpr std::align_val_t kAlignment{256};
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

// A case's memories, set up for the call.
class LoadedCase {
 public:
  LoadedCase(const Case& loaded, KernelMemory& memory) : case_(loaded), memory_(memory) {
    for (const contracts::Memory& one : case_.memories) {
      bases_.emplace_back(static_cast<uint8_t*>(memory.allocate(std::max<int64_t>(one.bytes, 1))),
                          [&memory](uint8_t* base) { memory.release(base); });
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

  Observation observe() const {
    Observation observation;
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
  const Case& case_;
  KernelMemory& memory_;
  std::vector<std::shared_ptr<uint8_t>> bases_;
};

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
  const std::optional<std::string> thrown = exception_of([&] { subject(loaded.arguments()); });
  const std::optional<std::string> failed = exception_of([&] { memory.wait(); });
  if (!thrown && !failed) return loaded.observe();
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
    : arrays_(std::move(arrays)), numbers_(std::move(numbers)) {}

const Array& Arguments::array(const std::string& name) const {
  return find(arrays_, name, "array");
}

double Arguments::real(const std::string& name) const { return find(numbers_, name, "number"); }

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
  KernelMemory& memory = options.memory == nullptr ? host : *options.memory;
  const auto domain = contracts::kernel_domain(
      {.contract = std::string(kernel),
       .name = "the subject",
       .conventions = conventions,
       .run = [&](const Case& one) { return run(one, subject, memory); },
       .poisoned_zones = options.poisoned_zones,
       .detectors = options.poisoned_zones
                        ? "poisoned zones (a read that is discarded needs a sanitizer)"
                        : "exact allocations, for a sanitizer that the program runs under"});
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
