// The spaces that `kvproof explore` chooses itself.
#pragma once

#include <string>
#include <vector>

#include "properties/cache/explorer/space.h"

namespace kvproof::explorer {

// Together they have each kind of group, and each feature but items.
std::vector<Space> default_spaces();

// The layout's groups, pools and switches at the smallest sizes: one long request, and two short.
std::vector<Space> scaled_down(const std::string& name, const Config& layout);

}  // namespace kvproof::explorer
