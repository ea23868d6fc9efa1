// Operations whose lanes depend on other lanes. Short reductions and scans are spelt out. Long ones
// are summarized: an extreme is one of the lanes, and a sum lies between those of the bounds.
#pragma once

#include "proofs/triton/scope.h"

namespace kvproof::proofs::triton {

// Of a reduction or a scan.
Lane combined(Scope& scope, ttir::ValueId result, const Index& index);
Lane gathered(Scope& scope, const ttir::Op& op, const Index& index);

}  // namespace kvproof::proofs::triton
