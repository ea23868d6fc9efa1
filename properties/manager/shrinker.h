// Makes a failing history small.
#pragma once

#include <functional>

#include "properties/manager/history.h"
#include "properties/search/domain.h"

namespace kvproof::managers {

using FailsAfter = search::FailsAfter<History>;

// The last candidate that failed is the result.
History shrink(History history, const Declaration& declaration, const FailsAfter& fails_after,
               const std::function<bool()>& has_time);

}  // namespace kvproof::managers
