// Simpler histories that differ in which requests there are.
#pragma once

#include <vector>

#include "properties/history.h"

namespace kvproof::properties {

// Each `create` starts the next id, from 0, so no id stands for two requests.
History with_requests_renumbered(History history);

// Without one request; or without its start, an earlier request going on in its place.
std::vector<History> with_one_request_fewer(const History& history);

}  // namespace kvproof::properties
