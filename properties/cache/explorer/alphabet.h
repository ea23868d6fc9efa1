// The operations that are tried in every state of a space, those that must be refused included.
#pragma once

#include <cstdint>
#include <vector>

#include "kvproof/operation.h"
#include "model/cache.h"
#include "properties/cache/explorer/space.h"

namespace kvproof::explorer {

struct Letter {
  Operation operation;
  // Those of a family differ only in their tokens and in the id of a new request. They are
  // adjacent.
  int32_t family = 0;
};

std::vector<Letter> alphabet_of(const Space& space);

// Whether trying the operation in this state keeps within the bounds.
bool is_within_bounds(const model::Cache& cache, const Operation& operation);

}  // namespace kvproof::explorer
