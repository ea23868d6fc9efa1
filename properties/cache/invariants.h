// Which function checks each rule of the cache, and when. search/rules.h states the rules.
#pragma once

#include <cstdint>
#include <span>

#include "properties/cache/evidence.h"
#include "properties/histories/kernel_inputs/input.h"

namespace kvproof::properties {

// What has been observed by the time of the check.
enum class Stage : uint8_t { kKernelsAlone, kManager, kDevice };

// What makes a check worth running. A sweep runs all.
enum class Need : uint8_t {
  kNothing,
  kMovedBlocks,  // Outside a sweep, it compares the requests with each other.
  kSweep,        // It is about the tree or the pools.
};

struct Invariant {
  const char* id;
  Stage stage;
  // Its name, which a test compares with the table's. Null where the table names the manager's own.
  const char* function;
  Violation (*check)(const Evidence& evidence);
  // In its place at kKernelsAlone, where there is no operation yet.
  Violation (*check_alone)(const KernelInput& input, kernels::Device& device) = nullptr;
  Need need = Need::kNothing;

  bool applies_to(const Evidence& evidence) const {
    return need == Need::kNothing || evidence.is_sweep ||
           (need == Need::kMovedBlocks && evidence.moves_blocks);
  }
};

// In the order of checking: each check may assume those before it.
std::span<const Invariant> invariants();

}  // namespace kvproof::properties
