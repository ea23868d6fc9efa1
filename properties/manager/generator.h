// Histories for a manager. They depend on its declaration, and on nothing that it does.
#pragma once

#include "properties/manager/history.h"

namespace kvproof::managers {

History random_history(const Declaration& declaration, uint64_t seed, uint64_t index);
// Operations depend on no state, so a few are dropped, moved, repeated or added.
History mutant_of(History parent, uint64_t seed, uint64_t index, const Declaration& declaration);

// One request grows to `tokens`, and a second hits nearly all of it.
History longest_context(const Declaration& declaration, int32_t tokens);
// So many requests share a system prompt, and decode together.
History most_requests(const Declaration& declaration, int32_t requests);
// Requests go through all of a pool and a quarter more, and some come back.
History largest_pool(const Declaration& declaration, int32_t blocks);

}  // namespace kvproof::managers
