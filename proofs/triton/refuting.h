// From a suspicion to a refutation: the smallest counterexample, made whole, and replayed.
#pragma once

#include <variant>

#include "proofs/triton/access.h"

namespace kvproof::proofs::triton {

struct Suspicion {
  Property property;
  Truth goal;
  const Access& access;
  const Access* other = nullptr;  // Of a race.
};

struct Cleared {};
using Outcome = std::variant<Cleared, Refutation, Doubt>;

Outcome settle(World& world, const Suspicion& suspicion);

}  // namespace kvproof::proofs::triton
