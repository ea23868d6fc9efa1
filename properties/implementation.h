// What is under test: a manager, and the layouts that its tables and kernels are given.
#pragma once

#include <memory>
#include <vector>

#include "kernels/views.h"
#include "kvproof/config.h"
#include "kvproof/subject.h"

namespace kvproof::properties {

struct Implementation {
  std::unique_ptr<Subject> (*make_manager)(const Config& config);
  std::vector<kernels::TableLayout> (*table_layouts)(const Config& config);
};

// That of impl/ and kernels/, with no fault.
Implementation shipped_implementation();

}  // namespace kvproof::properties
