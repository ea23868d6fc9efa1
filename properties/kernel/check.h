// Runs a subject on the cases of a contract until one fails, and shrinks that one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "kvproof/check_kernel.h"
#include "properties/kernel/case.h"

namespace kvproof::contracts {

struct Runner {
  std::function<Observation(const Case&)> run;
  std::string subject;    // For messages, as are
  std::string detectors;  // the ways in which stray accesses are looked for.
};

struct Checked {
  KernelReport report;
  std::optional<Case> failing_case;
};

// Leaves `options.memory` to the runner. Throws std::invalid_argument as check_kernel does.
Checked check(std::string_view kernel, const Runner& runner, const Conventions& conventions,
              const KernelOptions& options);

}  // namespace kvproof::contracts
