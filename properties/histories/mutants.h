// Histories that are near one which reached something new. The same seed and index give the same.
#pragma once

#include <cstdint>
#include <optional>

#include "properties/histories/features.h"
#include "properties/histories/history.h"

namespace kvproof::properties {

// An operation means little without the state that it was chosen for. So the mutant keeps a prefix,
// perhaps in a pool of another size or less a few operations, and goes on with other habits.
History mutant_of(History parent, uint64_t seed, uint64_t index, std::optional<Features> features);

}  // namespace kvproof::properties
