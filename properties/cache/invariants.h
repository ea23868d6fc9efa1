// The one table of invariants. An id never changes its meaning.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "properties/cache/evidence.h"
#include "properties/explanation.h"

namespace kvproof::properties {

enum class Level : uint8_t {
  kInternal,    // The manager checks it itself, and reports the id.
  kContract,    // Holds for any correct cache, whatever its policy.
  kRefinement,  // The manager does exactly what the model does.
};

const char* name_of(Level level);

// What has been observed by the time of the check.
enum class Stage : uint8_t {
  kKernelsAlone,
  kManager,
  kDevice,
  kWholeRun,  // It has no check here: only a process that watches from outside can see it broken.
};

struct Invariant {
  const char* id;
  Level level;
  Stage stage;
  const char* statement;
  Explanation explanation;
  SourcePlace source;
  Violation (*check)(const Evidence& evidence);
  // In its place at kKernelsAlone, where there is no operation yet.
  Violation (*check_alone)(uint64_t kernel_seed, kernels::Device& device) = nullptr;
};

// In the order of checking: each check may assume those before it.
std::span<const Invariant> invariants();
// Null if there is none.
const Invariant* find_invariant(std::string_view id);

}  // namespace kvproof::properties
