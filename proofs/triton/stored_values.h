// What a store writes, as far as races need it: whether two write the same, and what one waits for.
#pragma once

#include "proofs/triton/access.h"

namespace kvproof::proofs::triton {

// It implies that they store equal bytes, if no other race has changed what they loaded.
Truth store_the_same(const Access& a, const Access& b);

// Whether the store needs what that lane of an earlier load on the same trips has read, and so
// comes after it.
Truth waits_for(const Access& store, const Access& load);

}  // namespace kvproof::proofs::triton
