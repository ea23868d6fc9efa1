// Which views the stated facts leave to be guessed. A guess never narrows what was stated.
#pragma once

#include <set>

#include "proofs/triton/decide.h"
#include "proofs/triton/guessing/flow.h"

namespace kvproof::proofs::triton::guessing {

// Whether stated facts speak of any of its cells: as their own, or in a relation.
bool is_spoken_of(const Claim& stated, ViewId view);
// The steering views of which they do not.
std::set<ViewId> unstated(const Claim& stated, const Flow& flow);
// Whether it has no facts of its own, and is not guessed either since they speak of its view.
bool is_left_open(const Claim& stated, const Flow& flow, const Cell& cell);

}  // namespace kvproof::proofs::triton::guessing
