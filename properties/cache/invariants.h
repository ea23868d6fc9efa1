// Which function checks each rule of the cache, and when. search/rules.h states the rules.
#pragma once

#include <cstdint>
#include <span>

#include "properties/cache/evidence.h"
#include "properties/histories/kernel_inputs/input.h"

namespace kvproof::properties {

// What has been observed by the time of the check.
enum class Stage : uint8_t { kKernelsAlone, kManager, kDevice };

struct Invariant {
  const char* id;
  Stage stage;
  // Its name, which a test compares with the table's. Null where the table names the manager's own.
  const char* function;
  Violation (*check)(const Evidence& evidence);
  // In its place at kKernelsAlone, where there is no operation yet.
  Violation (*check_alone)(const KernelInput& input, kernels::Device& device) = nullptr;
  bool needs_sweep = false;  // It reads the tree or the pools.
};

// In the order of checking: each check may assume those before it.
std::span<const Invariant> invariants();

}  // namespace kvproof::properties
