// Names one fault, and hunts it with a check that knows nothing of it.
#pragma once

#include <cstdint>
#include <string>

#include "properties/cache/domain.h"
#include "properties/faults/faults.h"

namespace kvproof::cli {

struct Trial {
  std::string invariant;   // The one that failed, if any.
  int64_t operations = 0;  // Of the shrunk history.
  double seconds = 0;      // To find and to shrink it.
  // Whether that history fails again with the fault, and passes without.
  bool is_confirmed = false;
};

Trial run_trial(const properties::Fault& fault, const search::Plan& plan, int32_t jobs);
Trial run_trial(const properties::ExampleFault& fault, uint64_t seed);

// Returns the name, if `--fault` takes it. Otherwise it throws InputError.
std::string runtime_fault_named(const std::string& name);
[[noreturn]] void refuse_fault(const std::string& name, const std::string& place = "");

}  // namespace kvproof::cli
