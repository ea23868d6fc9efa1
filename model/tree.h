// The radix tree: what can be hit, and what is lost with a block.
//
// A block of a list also holds its data for every shorter prefix that ends in it: it *covers* them.
// With partial reuse such a prefix can be hit, and is published only while no block covers it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/cache.h"

namespace kvproof::model {

// The key for this place: the sequence up to the end of that block, or up to its own end.
Key key_at(const Config& config, const Prefix& sequence, Place place);

// The published block with the data for this key. Of several, the first by its tokens.
std::optional<BlockId> find_block(const Cache& cache, const Key& key);

// Whether a hit may have this length.
bool is_legal_hit(const Config& config, int32_t length_tokens);

// The places at which a request needs a published block to go on after `length_tokens`.
std::vector<Place> places_needed_to_continue(const Config& config, int32_t length_tokens);

// The longest prefix of the prompt, within its limit, that every group can serve.
int32_t hit_length(const Cache& cache, const Probe& probe);

// Adds the block to the tree, in place of any that it covers.
void publish(Cache& cache, const Key& key, Published block);

// Unpublishes a block, and with it the whole subtree if all descendants need it. Returns them all.
std::vector<Block> drop(Cache& cache, const Key& victim);

}  // namespace kvproof::model
