// A pool that is addressed as `head * N + slot` has two axes in one. Only the slots' is to grow.
#pragma once

#include <optional>

#include "proofs/triton/guessing/captured.h"
#include "proofs/triton/guessing/flow.h"

namespace kvproof::proofs::triton::guessing {

// The same launch, in which such pools have an axis for their heads. None if it has no such pool.
std::optional<ttir::Launch> with_heads_apart(const Claim& stated, const Flow& flow,
                                             const Captured& captured);

}  // namespace kvproof::proofs::triton::guessing
