// The radix tree: what can be hit, and what is lost with a block.
//
// A block of a paged group also has the data of every shorter prefix that ends in it: it *covers*
// those prefixes. With partial reuse they can be hit. A prefix that is covered is not published
// again.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/cache.h"

namespace kvproof::model {

// The key under which the block at this place is published: the sequence, cut at the end of that
// block.
Key key_at(const Config& config, const Prefix& sequence, Place place);

// The published block with the data for this key. If several cover the key, the one whose tokens
// sort first.
std::optional<BlockId> find_block(const Cache& cache, const Key& key);

// Whether a hit may have this length.
bool is_legal_hit(const Config& config, int32_t length_tokens);

// The places at which a request needs a published block to go on after `length_tokens`.
std::vector<Place> places_needed_to_continue(const Config& config, int32_t length_tokens);

// The longest prefix of the prompt, within its limit, that every group can serve.
int32_t hit_length(const Cache& cache, const Probe& probe);

// Adds the block to the tree, in place of any that it covers.
void publish(Cache& cache, const Key& key, Published block);

// Unpublishes a block. If all its descendants need it, its whole subtree goes too. Returns every
// block that was unpublished.
std::vector<Block> drop(Cache& cache, const Key& victim);

}  // namespace kvproof::model
