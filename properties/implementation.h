// What is under test: a manager, and the layouts that its tables and kernels are given.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "kernels/views.h"
#include "kvproof/config.h"
#include "kvproof/subject.h"

namespace kvproof::properties {

struct Implementation {
  std::function<std::unique_ptr<Subject>(const Config&)> make_manager;
  std::function<std::vector<kernels::TableLayout>(const Config&)> table_layouts;
};

// That of impl/ and kernels/, with no fault.
Implementation shipped_implementation();

}  // namespace kvproof::properties
