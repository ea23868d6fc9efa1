// Writes what may hold between the cells of index tensors, as relations.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "proofs/triton/claim.h"
#include "proofs/triton/guessing/forms.h"

namespace kvproof::proofs::triton::guessing {

// A relation, and the view at each of whose indices it holds.
struct Anchored {
  ViewId view = kNone;
  Relation relation;
};

// None if the kernel reads the cells at indices that no one view's index gives.
std::optional<Anchored> at_most(const ttir::Launch& launch, const Atoms& atoms, const Sum& cells,
                                int64_t most);

// Of a view with one axis: each cell, or the step from it to the next.
struct Quantity {
  ViewId view;
  bool is_step;
};

enum class Order : uint8_t { kEqual, kAtMost };

Anchored compared(const ttir::Launch& launch, Quantity a, Order order, Quantity b);
// Of the cell at one place on the last axis.
Anchored cell_is(const ttir::Launch& launch, ViewId view, int64_t place, int64_t value);
// The cell that `owners[i]` picks is at most `i`, or with `is_end` the next is above `i`.
Anchored owned(const ttir::Launch& launch, ViewId owners, ViewId offsets, bool is_end);
// Of views with one axis: the cells of `ends`, less those of `starts`, add up to at most `most`.
Anchored total_at_most(const ttir::Launch& launch, ViewId ends, std::optional<ViewId> starts,
                       int64_t most);
// No cell of `a` names what a cell of `b` does, but perhaps the one at its own index.
Anchored apart(const ttir::Launch& launch, ViewId a, ViewId b, std::optional<int64_t> pad,
               bool spares_own);
// Each cell holds what it does in the launch's data, or in these columns anything from 0 to `most`.
Anchored free_in_columns(const ttir::Launch& launch, ViewId view, const std::set<int64_t>& columns,
                         int64_t most);
// The cells that hold `pad` in the launch's data hold it, and no others. None if they are too many
// to name.
std::optional<Anchored> padded_as_captured(const ttir::Launch& launch, ViewId view, int64_t pad);

}  // namespace kvproof::proofs::triton::guessing
