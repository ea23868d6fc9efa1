// Real bugs, made again in our own code to show that the checks can fail.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kvproof/check_manager.h"
#include "properties/cache/implementation.h"

namespace kvproof::properties {

// To the bug that was reported.
enum class Likeness : uint8_t {
  kSame,      // The same mistake, in the part of our cache that has the same job.
  kAnalogue,  // Our cache has no such part.
  kMadeUp,
};

const char* name_of(Likeness likeness);

struct Bug {
  const char* name;
  const char* source;  // The thread that reported it, if any did.
  Likeness likeness;
  const char* mistake;
  std::vector<std::string_view> caught_by;  // Invariant ids; the tests hold each to this.
};

// In kvproof's own cache.
struct Fault : Bug {
  Implementation implementation;
  bool is_race = false;    // Only on the cpu backend does it fail every time.
  bool needs_cpu = false;  // On a GPU it does not run, or is not the same mistake.
};

// In a small manager of another design, for `check_manager`.
struct ExampleFault : Bug {
  managers::Factory sound;
  managers::Factory faulty;
};

// The six that kvproof was made for come first.
std::span<const Fault> faults();
std::span<const ExampleFault> example_faults();

// Among `faults()`. Null if there is none.
const Fault* find_fault(std::string_view name);

}  // namespace kvproof::properties
