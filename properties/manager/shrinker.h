// Makes a failing history small.
#pragma once

#include <functional>
#include <optional>

#include "properties/manager/history.h"

namespace kvproof::managers {

// After how many operations a candidate fails in the same way, if it does.
using FailsAfter = std::function<std::optional<int64_t>(const History&)>;

// The last candidate that failed is the result.
History shrink(History history, const Declaration& declaration, const FailsAfter& fails_after,
               const std::function<bool()>& has_time);

}  // namespace kvproof::managers
