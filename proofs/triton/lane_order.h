// Within one program, lanes belong to threads that run at their own pace, but for barriers.
#pragma once

#include "proofs/triton/access.h"

namespace kvproof::proofs::triton {

// Of two accesses of one program: `a` is made first, by the order of the text and of the trips.
Truth comes_before(const Access& a, const Access& b);
// That too, but another thread may make `b`, and nothing makes it wait for `a`.
Truth may_overtake(const Access& a, const Access& b);

}  // namespace kvproof::proofs::triton
