// Finds what to mark. The invariants decide that an operation fails; this only says where the
// subject and the model then differ, in terms that a page can point at.
#pragma once

#include <string>
#include <vector>

#include "properties/cache/evidence.h"
#include "properties/cache/node_ids.h"
#include "properties/picture/film.h"

namespace kvproof::picture {

// The subject's view may be wrong in any way.
std::vector<Difference> manager_differences(const properties::Evidence& evidence, NodeIds& nodes);
std::vector<Difference> device_differences(const properties::Evidence& evidence);

std::string pool_key(size_t pool, Tier tier);

}  // namespace kvproof::picture
