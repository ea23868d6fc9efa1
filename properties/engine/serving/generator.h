// Histories that keep an engine under pressure, with lengths aimed at the edges of its blocks.
#pragma once

#include <cstdint>

#include "properties/engine/serving/declaration.h"
#include "properties/engine/serving/history.h"

namespace kvproof::engines {

// Its deployment is left empty. Runs of consecutive indices share all sizes that need a new start.
History random_history(const Declaration& declaration, uint64_t seed, int64_t index);
History mutant_of(History parent, const Declaration& declaration, uint64_t seed, int64_t index);

}  // namespace kvproof::engines
