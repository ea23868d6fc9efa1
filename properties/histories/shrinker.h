// Makes a failing history small: fewer operations, smaller numbers, a plainer config.
#pragma once

#include <functional>

#include "properties/histories/history.h"
#include "properties/search/domain.h"

namespace kvproof::properties {

using FailsAfter = search::FailsAfter<History>;

// `history` must fail. Stops at a local minimum, or as soon as `has_time` says no.
History shrink(History history, const FailsAfter& fails_after,
               const std::function<bool()>& has_time);

}  // namespace kvproof::properties
