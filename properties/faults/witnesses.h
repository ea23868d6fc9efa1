// For each invariant of the cache, a mistake that it is the first to catch, and a short history
// that shows it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "properties/cache/counterexample.h"

namespace kvproof::properties {

struct Witness {
  std::string mistake;
  std::string fault;  // Its name, if `--fault` takes it.
  Counterexample counterexample;
};

// Searches and shrinks, with the same result each time. None for a rule that no manager, table or
// launch of ours can break.
std::optional<Witness> find_witness(std::string_view invariant_id);

}  // namespace kvproof::properties
