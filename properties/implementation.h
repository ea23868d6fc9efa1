// What is under test: a manager, the layouts that its tables and kernels are given, and the waits
// between its streams.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "impl/executor.h"
#include "kernels/views.h"
#include "kvproof/config.h"
#include "kvproof/subject.h"

namespace kvproof::properties {

struct Implementation {
  std::function<std::unique_ptr<Subject>(const Config&)> make_manager;
  std::function<std::vector<kernels::TableLayout>(const Config&, int32_t rank)> table_layouts;
  impl::WaitFor wait = impl::always_wait;
};

// That of impl/ and kernels/, with no fault.
Implementation shipped_implementation();

}  // namespace kvproof::properties
