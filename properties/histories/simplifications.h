// Histories one step simpler than a given one, boldest first. They may be invalid, or the same.
// No step undoes another, so shrinking ends.
#pragma once

#include <cstddef>
#include <vector>

#include "properties/histories/history.h"

namespace kvproof::properties {

std::vector<History> with_simpler_config(const History& history);
std::vector<History> with_smaller_pool(const History& history);
std::vector<History> with_simpler_operation(const History& history, size_t index);

}  // namespace kvproof::properties
