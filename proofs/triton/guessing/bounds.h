// What the shapes of a launch's tensors say of the cells that index them. The kernel's masks tell
// which cell is a length of what. How far it may go is told by the shape alone, so that a mask or a
// stride that is wrong does not narrow the guess.
#pragma once

#include <vector>

#include "proofs/triton/guessing/flow.h"

namespace kvproof::proofs::triton::guessing {

// How many values some axes have room for.
struct Room {
  Axes along;  // With no view, the room is `steps`, and cannot grow.
  int64_t steps = 0;
  int64_t spread = 1;  // Steps from one value to the next.
  int64_t shared = 1;  // Values to a step, as a block has slots.

  int64_t size(const ttir::Launch& launch) const {
    return capped_product((along.view == kNone ? steps : along.size(launch)) / spread, shared);
  }
};

enum class Use : uint8_t {
  kIndex,  // One cell picks a row by itself.
  kStart,  // Of some rows, whose number no cell gives.
  kLength,
};

// `cells + margin` is at most the room's size.
struct Bound {
  Sum cells;
  int64_t margin = 0;
  Room room;
  ViewId target = kNone;
  Use use = Use::kLength;
  ViewId start =
      kNone;          // Of any other use: the view to whose cell all else is added, if only one is.
  int64_t shift = 0;  // Of an index: rows that the kernel adds, which `margin` includes.
  bool is_coarse = false;  // Of an index: several values write one row.
};

struct Bounds {
  std::vector<Bound> upper;
  std::set<Sum> not_negative;
  std::set<ViewId> offsets;  // Something else is added to their cells to make an index.
};

Bounds bounds_of(const ttir::Launch& launch, const Flow& flow, const Tops& tops);

}  // namespace kvproof::proofs::triton::guessing
