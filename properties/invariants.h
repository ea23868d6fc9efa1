// The one table of invariants. An id never changes its meaning.
#pragma once

#include <cstdint>
#include <span>

#include "properties/evidence.h"

namespace kvproof::properties {

enum class Level : uint8_t {
  kInternal,    // The manager checks it itself, and reports the id.
  kContract,    // Holds for any correct cache, whatever its policy.
  kRefinement,  // The manager does exactly what the model does.
};

const char* name_of(Level level);

// What has been observed by the time of the check.
enum class Stage : uint8_t { kKernelsAlone, kManager, kDevice };

struct Invariant {
  const char* id;
  Level level;
  Stage stage;
  const char* statement;
  Violation (*check)(const Evidence& evidence);
  // In its place at kKernelsAlone, where there is no operation yet.
  Violation (*check_alone)(uint64_t kernel_seed, kernels::Device& device) = nullptr;
};

// In the order of checking: each check may assume those before it.
std::span<const Invariant> invariants();

}  // namespace kvproof::properties
