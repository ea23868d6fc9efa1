// The cache memory that an operation may write, from the model and from what its blocks are for.
#pragma once

#include <cstdint>
#include <vector>

#include "model/addresses.h"
#include "properties/cache/evidence.h"

namespace kvproof::properties {

struct ExpectedWrite {
  int32_t group = 0;
  Tier tier = Tier::kDevice;
  model::ByteRange range;
};

std::vector<ExpectedWrite> expected_writes(const Evidence& evidence, int32_t rank);

}  // namespace kvproof::properties
