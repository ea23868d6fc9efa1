// Makes a failing history small: fewer operations, smaller numbers, a plainer config.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "properties/histories/history.h"

namespace kvproof::properties {

// How many operations it takes a history to fail in the way that matters, if it does.
using FailsAfter = std::function<std::optional<int64_t>(const History&)>;

// `history` must fail. Stops at a local minimum, or as soon as `has_time` says no.
History shrink(History history, const FailsAfter& fails_after,
               const std::function<bool()>& has_time);

}  // namespace kvproof::properties
