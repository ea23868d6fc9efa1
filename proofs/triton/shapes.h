// Operations that only move lanes about.
#pragma once

#include <optional>

#include "proofs/triton/lane.h"

namespace kvproof::proofs::triton {

// The lane of the one operand that a result's lane is. None for other operations, and for those
// that may put lanes in any order.
std::optional<Index> source_index(const ttir::Kernel& kernel, ttir::ValueId result, Index index);

}  // namespace kvproof::proofs::triton
