// Real bugs, made again in our own code to show that the checks can fail.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "properties/implementation.h"

namespace kvproof::properties {

struct Fault {
  const char* name;
  const char* source;  // The thread that reported it, if any did.
  const char* mistake;
  std::vector<std::string_view> caught_by;  // Invariant ids; the tests hold each to this.
  Implementation implementation;
  bool is_race = false;  // Only on the cpu backend does it fail every time.
};

std::span<const Fault> faults();

// Null if there is none.
const Fault* find_fault(std::string_view name);

}  // namespace kvproof::properties
