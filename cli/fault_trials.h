// Hunts one fault with a check that knows nothing of it.
#pragma once

#include <cstdint>
#include <string>

#include "properties/cache/campaign.h"
#include "properties/faults/faults.h"

namespace kvproof::cli {

struct Trial {
  std::string invariant;   // The one that failed, if any.
  int64_t operations = 0;  // Of the shrunk history.
  double seconds = 0;      // To find and to shrink it.
  // Whether that history fails again with the fault, and passes without.
  bool is_confirmed = false;
};

// The fault takes the place of the campaign's implementation.
Trial run_trial(const properties::Fault& fault, properties::Campaign campaign);
Trial run_trial(const properties::ExampleFault& fault, uint64_t seed);

}  // namespace kvproof::cli
