// Facts of nonlinear arithmetic that a solver may not find in time. Their instances go with each
// query as hints, and each is an obligation itself, proved for all integers.
#pragma once

#include <vector>

#include "proofs/proof.h"

namespace kvproof::proofs {

// For step >= 0, the multiples of `step` are in the order of their factors: if x < y, then x * step
// + step <= y * step.
Fact multiples_are_ordered(const Term& x, const Term& y, const Term& step);

// The goal's own hints, and instances of that lemma. Each product in the goal is compared with 0,
// and with every other product that shares a factor with it.
std::vector<Fact> hints_for(const Goal& goal);

}  // namespace kvproof::proofs
