// Every rule as a reviewer reads it, from the tables that the checks run from.
#pragma once

#include <string>
#include <vector>

#include "properties/faults/faults.h"
#include "properties/search/rules.h"

namespace kvproof::spec {

struct Entry : search::Rule {
  bool is_explored = false;
  std::vector<const properties::Bug*> bugs;  // Those that it catches.

  std::vector<std::string> obligations() const;
  // As in "tested, explored, proved in part".
  std::string assurance() const;
};

// Those of the cache by id, and then the others.
std::vector<Entry> entries();

}  // namespace kvproof::spec
