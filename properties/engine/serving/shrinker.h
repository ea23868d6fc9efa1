// Makes a failing history small. It leaves the sizes alone that need a new start of the engine.
#pragma once

#include "properties/engine/serving/history.h"
#include "properties/search/domain.h"

namespace kvproof::engines {

History shrink(History history, const search::FailsAfter<History>& fails_after,
               const search::HasTime& has_time);

}  // namespace kvproof::engines
