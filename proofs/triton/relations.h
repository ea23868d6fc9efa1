// A relation holds at every index. The solver is given its instances at those that matter.
#pragma once

#include <functional>
#include <optional>

#include "proofs/triton/claim.h"
#include "proofs/triton/lane.h"

namespace kvproof::proofs::triton {

using CellAt = std::function<Symbolic(ttir::ViewId, const Index&)>;

// At one index of the view that has the relation.
Truth instance_of(const Relation& relation, const ttir::Launch& launch, ttir::ViewId view,
                  const Index& axes, const CellAt& cell_at);

// The index of `view` at which a read of the relation names the cell at `named`, if that is plain.
std::optional<Index> axes_naming(const Relation::Read& read, const ttir::View& view,
                                 const Index& named);

}  // namespace kvproof::proofs::triton
