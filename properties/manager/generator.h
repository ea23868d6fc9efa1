// Histories for a manager. They depend on its declaration, and on nothing that it does.
#pragma once

#include <optional>

#include "properties/manager/history.h"
#include "properties/search/dice.h"
#include "properties/search/verdict.h"

namespace kvproof::managers {

History random_history(const Declaration& declaration, uint64_t seed, uint64_t index);
// Operations depend on no state, so a few are dropped, moved, repeated or added.
History mutant_of(History parent, uint64_t seed, uint64_t index, const Declaration& declaration);

// A step of all requests, with any drafts and any pace of transfers.
Step random_step(const Declaration& declaration, properties::Dice& dice);
// Pairs of requests that a weak key takes for one. Successive turns go through all kinds of pair.
History lookalikes(const Declaration& declaration, properties::Dice& dice, uint64_t turn);
// Long prompts of mixed priority that only just fit the pool together, and then grow.
History under_pressure(const Declaration& declaration, properties::Dice& dice);
// A few prompts are cut off, evict each other and come back, which also keeps a host tier busy.
History returning_prompts(const Declaration& declaration, properties::Dice& dice);

// A few of every seed's histories are large. Nobody has asked for their sizes, so a slow manager
// gets only this much of the processor's time for one. None for an ordinary history.
std::optional<search::Seconds> time_for_large_history(uint64_t index);
History large_history(const Declaration& declaration, properties::Dice& dice, uint64_t index);

// One request grows to `tokens`, and a second hits nearly all of it.
History longest_context(const Declaration& declaration, int32_t tokens);
// So many requests share a system prompt, and decode together.
History most_requests(const Declaration& declaration, int32_t requests);
// Requests go through all of a pool and a quarter more, and some come back.
History largest_pool(const Declaration& declaration, int32_t blocks);

}  // namespace kvproof::managers
