// One lane of a load, store or atomic, on any trip of the loops around it.
#pragma once

#include <string>

#include "proofs/triton/scope.h"

namespace kvproof::proofs::triton {

struct Access {
  ttir::OpId id;
  const ttir::Op* op;
  Scope* scope;
  Index lane;
  Truth is_live;
  Lane pointer;  // Right only where it is live.
  int64_t size_bytes;
  std::vector<ttir::ViewId> views;

  // If its address has not wrapped: it lies inside its view, and is aligned.
  Truth is_inside() const;
  // What a counterexample gives values to, in the order in which they are made small.
  Index choices() const;
};

// Two with the same names are on the same trips, or at the same lane.
struct Names {
  std::string trips;
  std::string lane;
};

Index any_program(const ttir::Launch& launch, const std::string& name);
Scope& on_any_trips(Scope& program, ttir::BlockId block, const std::string& name);
Access access_of(Scope& program, ttir::OpId op, const Names& names);
// They have a byte in common. Both are taken to be inside their views.
Truth touch_one_byte(const Access& a, const Access& b);
bool may_share_memory(const Access& a, const Access& b);

}  // namespace kvproof::proofs::triton
