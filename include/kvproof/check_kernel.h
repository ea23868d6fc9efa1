// Tests one of your kernels against the model. docs/your-kernel.md has the contracts.
//
//   const kvproof::KernelReport report = kvproof::check_kernel("slot_mapping", my_launcher);
//   EXPECT_TRUE(report.passed()) << report.text;
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "kvproof/conventions.h"

namespace kvproof {

struct Array {
  void* address = nullptr;
  Dtype dtype = Dtype::kInt32;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // In elements.
};

// Those of one case, by name. Asking for one that the contract lacks, or for elements of the wrong
// size, throws std::invalid_argument.
class Arguments {
 public:
  Arguments(std::map<std::string, Array> arrays, std::map<std::string, double> numbers);

  const Array& array(const std::string& name) const;
  template <class Element>
  Element* data(const std::string& name) const {
    return static_cast<Element*>(address(name, sizeof(Element)));
  }
  int64_t size(const std::string& name, int axis = 0) const { return array(name).shape.at(axis); }
  int64_t stride(const std::string& name, int axis = 0) const {
    return array(name).strides.at(axis);
  }
  double real(const std::string& name) const;
  int32_t integer(const std::string& name) const { return static_cast<int32_t>(real(name)); }

 private:
  friend class LoadedCase;

  void* address(const std::string& name, int64_t element_bytes) const;

  std::map<std::string, Array> arrays_;
  std::map<std::string, double> numbers_;
  // What a subject asks for tells what it can do. It may ask through a copy, on any thread.
  std::shared_ptr<std::map<std::string, std::atomic<bool>>> is_asked_;
};

// Where the arrays live. kvproof/gpu_memory.h has one for CUDA and HIP.
class KernelMemory {
 public:
  virtual ~KernelMemory() = default;

  virtual void* allocate(int64_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  virtual void upload(void* to, const void* from, int64_t bytes) = 0;
  virtual void download(void* to, const void* from, int64_t bytes) = 0;
  // Waits for all work on every stream, and throws if any failed.
  virtual void wait() = 0;
};

struct KernelOptions {
  int64_t cases = 200;
  uint64_t seed = 0;
  KernelMemory* memory = nullptr;  // The host's, if null.
  // Without poisoned zones around them, arrays end where their allocations do, so that
  // AddressSanitizer or compute-sanitizer sees a stray read.
  bool poisoned_zones = true;
  std::chrono::milliseconds shrink_time{60'000};
  // With one, the kernel runs in a forked process, where a crash, or a call that takes this long,
  // is a failure like any other. The caller must have neither threads nor a GPU context.
  std::chrono::milliseconds timeout{0};
  std::string out;     // The folder for a case that fails. Empty for none.
  std::string replay;  // Such a file, to run in place of all other cases.
};

struct KernelReport {
  std::string rule;  // The id of the one that is broken, if any.
  std::string text;  // For people.
  int64_t cases = 0;
  std::map<std::string, int64_t> reached;  // The cases in each situation.
  std::string file;                        // Of the case that fails, if it is saved.
  bool is_undecided = false;               // No rule is broken, but no case checked anything.

  bool passed() const { return rule.empty() && !is_undecided; }
};

// An exception from the subject is a failure. Throws std::invalid_argument for an unknown kernel
// and for conventions that allow no case, and std::runtime_error for a `replay` that cannot be
// read.
KernelReport check_kernel(std::string_view kernel,
                          const std::function<void(const Arguments&)>& subject,
                          const Conventions& conventions = {}, const KernelOptions& options = {});

}  // namespace kvproof
