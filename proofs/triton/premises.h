// The facts as a whole. A question has them only at the cells that it reads, which can be so
// although no tensor has all of its cells so.
#pragma once

#include <optional>
#include <string>

#include "proofs/triton/scope.h"

namespace kvproof::proofs::triton {

// The facts that tie cells together, at every cell of the views that are small enough.
struct Ties {
  Truth hold = true;
  std::vector<Symbolic> cells;
};

inline constexpr int64_t kMostTiedCells = 1100;

Ties ties_of(World& world, int64_t most_cells = kMostTiedCells);
// Whether some tensors have all of them. If none has, they rule out any goal.
bool can_hold(World& world, const Ties& ties);
// Why the facts cannot all hold, if that is found.
std::optional<std::string> contradiction(World& world);

}  // namespace kvproof::proofs::triton
