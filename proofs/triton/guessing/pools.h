// Tells a pool from the other tensors that loaded integers index. A rotary table is read just as a
// cache is, so this goes by the words of the parameters' names as well as by shapes.
#pragma once

#include "proofs/triton/guessing/bounds.h"

namespace kvproof::proofs::triton::guessing {

enum class Indexed : uint8_t {
  kPool,
  kPositions,  // As the columns of a block table are, or the rows of a rotary table.
  kLists,      // Of indices, end to end.
  kRows,       // One for each request or token.
  kOther,
};

// What a bound's axes hold, if the cells of `index` run along them.
Indexed what_is_indexed(const ttir::Launch& launch, const Flow& flow, ViewId index,
                        const Bound& bound);

}  // namespace kvproof::proofs::triton::guessing
