// Names a state up to symmetry. Two states have the same key exactly if one becomes the other by
//
//  - renaming requests, and the block ids of each pool and tier,
//  - renaming the tokens that can follow each prefix, separately for each (but not with partial
//    reuse, where their order decides which block serves a hit),
//  - changing clocks without changing the order of eviction or of giving way,
//  - changing the tokens of a request that has stopped committing, which no rule reads.
#pragma once

#include <string>

#include "model/cache.h"
#include "properties/cache/explorer/orphans.h"

namespace kvproof::explorer {

// The state must be one of a space without a flaw, so it has neither scopes nor items.
std::string state_key(const model::Cache& cache, const Orphans& orphans);

}  // namespace kvproof::explorer
