// What a value is made from, by the kernel's text alone.
#pragma once

#include <functional>

#include "ttir/kernel.h"

namespace kvproof::proofs::triton {

// The operation that makes it. For an argument of a region, the one that has the region.
ttir::OpId maker_of(const ttir::Kernel& kernel, ttir::ValueId id);

// Visits the root and all that it is made from, but does not look behind one for which `visit` is
// true.
void visit_sources(const ttir::Kernel& kernel, ttir::ValueId root,
                   const std::function<bool(ttir::ValueId)>& visit);
bool is_made_from(const ttir::Kernel& kernel, ttir::ValueId root, ttir::OpId source);

// Whether the condition looks at a load that gives the value.
bool is_test_of(const ttir::Kernel& kernel, ttir::ValueId condition, ttir::ValueId value);

}  // namespace kvproof::proofs::triton
