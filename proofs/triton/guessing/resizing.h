// Gives a launch larger tensors, and a copy of its kernel the numbers that go with them.
#pragma once

#include <map>
#include <stdexcept>
#include <vector>

#include "proofs/triton/guessing/guesses.h"

namespace kvproof::proofs::triton::guessing {

// It says why, for a report.
struct CannotGrow : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// How much further each of these is to go. All else follows from it.
struct Growth {
  std::map<ViewId, int64_t> cells;
  std::map<AtomId, int64_t> counters;  // Programs' ids, and loops.
};

// Where the part that an axis gained ends.
struct Top {
  ViewId view;
  size_t axis;
  int64_t offset_bytes;
};

struct Grown {
  ttir::Launch launch;  // Its views and operations keep their ids. What grew has no data.
  std::vector<Top> tops;
};

Grown resized(const ttir::Launch& launch, const Flow& flow, const Guesses& guesses,
              const Growth& growth);

}  // namespace kvproof::proofs::triton::guessing
