// Simpler histories that differ in which requests there are.
#pragma once

#include <span>
#include <vector>

#include "properties/histories/history.h"

namespace kvproof::properties {

// Each `create` starts the next id, from 0, so no id stands for two requests.
History with_requests_renumbered(History history);

// In ascending order.
std::vector<RequestId> requests_in(const History& history);
// `ids` must ascend.
History without_requests(const History& history, std::span<const RequestId> ids);

// Without one request's start, an earlier request going on in its place.
std::vector<History> with_takeovers(const History& history);

}  // namespace kvproof::properties
