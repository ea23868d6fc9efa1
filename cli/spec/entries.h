// Every rule as a reviewer reads it, from the tables that the checks run from.
#pragma once

#include <string>
#include <vector>

#include "contracts/rules.h"
#include "properties/faults/faults.h"

namespace kvproof::spec {

struct Entry : contracts::Rule {
  bool is_of_the_cache = false;  // Or else of an engine's own code.
  bool is_explored = false;
  std::vector<const properties::Bug*> bugs;  // Those that it catches.

  std::vector<std::string> obligations() const;
  // As in "tested, explored, proved in part".
  std::string assurance() const;
};

// Those of the cache by id, and then the others.
std::vector<Entry> entries();

}  // namespace kvproof::spec
