// The radix tree: what can be hit, and what is lost with a block.
#pragma once

#include <cstdint>
#include <vector>

#include "model/cache.h"

namespace kvproof::model {

// The places at which a request needs a published block to go on after `length_tokens`.
std::vector<Place> places_needed_to_continue(const Config& config, int32_t length_tokens);

// The longest prefix of the prompt, within its limit, that every group can serve.
int32_t hit_length(const Cache& cache, const Probe& probe);

// Whether no longer prefix can be hit once the block of this group and ordinal is gone.
bool all_descendants_need(const Config& config, Place place);

// Unpublishes a droppable block, and with it the whole subtree if all descendants need it: no
// request can be using those. Returns how many blocks of its pool that frees.
int32_t evict(Cache& cache, const Key& victim);

}  // namespace kvproof::model
