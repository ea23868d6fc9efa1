// Where a launch's loaded integers go: which of them steer it, and which axes they index.
#pragma once

#include <set>
#include <vector>

#include "proofs/triton/guessing/forms.h"

namespace kvproof::proofs::triton::guessing {

// Axes of a view that one index runs through, as a slot runs through blocks and their rows.
struct Axes {
  ViewId view = kNone;
  std::vector<size_t> axes;  // Outermost first.

  int64_t size(const ttir::Launch& launch) const;
};

struct Subscript {
  Axes along;
  Form index;  // In steps of the innermost axis. What does not fill a step is rounded down.
};

struct Access {
  ttir::OpId op;
  ViewId view;
  std::vector<Subscript> subscripts;
  std::vector<Sum> guards;  // Each is at most zero.
};

struct Comparison {
  Form difference;
  bool is_of_order;  // And not of equality.
};

struct Flow {
  Atoms atoms;
  std::vector<Access> accesses;
  std::vector<Comparison> comparisons;  // With those of minima, maxima and loops.
  std::vector<Comparison> moduli;       // Of each dividend with its divisor.
  std::set<Sum> differences;            // That the kernel takes, of cells.

  // The integer views whose contents reach each of these.
  std::set<ViewId> steering;  // An address, a mask, a branch or a loop's bound.
  std::set<ViewId> in_addresses;
  std::set<ViewId> in_written_addresses;
  std::set<ViewId> in_divisors;
  std::set<ViewId> in_remainders;
  std::set<ViewId> compared;  // Itself, and not through a cell that it indexes.

  std::set<ViewId> written;
  // Tables of raw pointers, and those that are read beside them, such as their strides.
  std::set<ViewId> pointer_tables;
  std::set<ViewId> fixed;
};

Flow flow_of(const ttir::Launch& launch);

// The index along each axis of a view, for an offset from its first byte.
std::vector<Form> index_of(const ttir::View& view, const Form& offset_bytes);
// Those with a stride, by falling stride.
std::vector<size_t> axes_inwards(const ttir::View& view);
// Whether no axis of more than one element lies outside it.
bool is_outermost(const ttir::View& view, size_t axis);

}  // namespace kvproof::proofs::triton::guessing
