// Facts of nonlinear arithmetic that a solver may not find in time. Their instances go with each
// query as hints, and each is an obligation itself, proved for all integers.
#pragma once

#include <vector>

#include "proofs/proof.h"

namespace kvproof::proofs {

// Multiples of a number that is not negative are in the order of their factors, a step apart.
Fact multiples_are_ordered(const Term& x, const Term& y, const Term& step);

// The goal's own hints, and that lemma for each product in it: against 0, and against each
// other product with the same factor.
std::vector<Fact> hints_for(const Goal& goal);

}  // namespace kvproof::proofs
