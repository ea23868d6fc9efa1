// A history that breaks a rule of kvproof's own cache.
#pragma once

#include <string>

#include "properties/histories/history.h"
#include "properties/search/domain.h"

namespace kvproof::properties {

struct Counterexample {
  History history;
  search::Failure failure;
};

// The rule, the place, the details and, if it is short, the history.
std::string describe(const Counterexample& found, const search::Provenance& provenance = {});

}  // namespace kvproof::properties
