// What is under test: a manager, the layouts that its tables and kernels are given, the waits
// between its streams, and the launches of a forward pass.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "impl/executor.h"
#include "kernels/views.h"
#include "kvproof/config.h"
#include "kvproof/subject.h"

namespace kvproof::kernels {

struct GatherKv;
struct WriteEntries;
struct WriteKv;
template <class Int>
struct TopKToSlots;

}  // namespace kvproof::kernels

namespace kvproof::properties {

struct RunnerContext;

// Launches each kernel as it is given.
class Launcher {
 public:
  virtual ~Launcher() = default;

  virtual void write_kv(const RunnerContext& context, const kernels::WriteKv& kernel) const;
  virtual void gather_kv(const RunnerContext& context, const kernels::GatherKv& kernel) const;
  virtual void write_entries(const RunnerContext& context,
                             const kernels::WriteEntries& kernel) const;
  virtual void top_k_to_slots(const RunnerContext& context,
                              const kernels::TopKToSlots<int64_t>& kernel) const;
};

struct Implementation {
  std::function<std::unique_ptr<Subject>(const Config&)> make_manager;
  std::function<std::vector<kernels::TableLayout>(const Config&, int32_t rank)> table_layouts;
  impl::WaitFor wait = impl::always_wait;
  std::shared_ptr<const Launcher> launcher = std::make_shared<Launcher>();
};

// That of impl/ and kernels/, with no fault.
Implementation shipped_implementation();

// The same, but for its manager.
template <class Manager>
Implementation with_manager() {
  Implementation implementation = shipped_implementation();
  implementation.make_manager = [](const Config& config) -> std::unique_ptr<Subject> {
    return std::make_unique<Manager>(config);
  };
  return implementation;
}

}  // namespace kvproof::properties
