#pragma once

#include "properties/engine/serving/declaration.h"
#include "properties/search/domain.h"

namespace kvproof::engines {

// What a check of this deployment can reach.
search::Aims aims_of(const Declaration& declaration);

}  // namespace kvproof::engines
