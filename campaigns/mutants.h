// Histories that are near one which reached something new. The same seed and index give the same.
#pragma once

#include <cstdint>
#include <optional>

#include "properties/manager/history.h"
#include "properties/histories/features.h"
#include "properties/histories/history.h"

namespace kvproof::campaigns {

// An operation means little without the state that it was chosen for. So the mutant keeps a prefix,
// perhaps in a pool of another size or less a few operations, and goes on with other habits.
properties::History mutant_of(properties::History parent, uint64_t seed, uint64_t index,
                              std::optional<properties::Features> features);

// These depend on no state, so a few are dropped, moved, repeated or added.
managers::History mutant_of(managers::History parent, uint64_t seed, uint64_t index,
                            const managers::Declaration& declaration);

}  // namespace kvproof::campaigns
