// One lane of a load, store or atomic, on any trip of the loops around it.
#pragma once

#include <deque>
#include <string>

#include "proofs/triton/scope.h"

namespace kvproof::proofs::triton {

// Some of the grid's programs, twice, so that two of them can be compared.
struct Programs {
  Programs(World& world, const Index& ids, const Index& other_ids)
      : one(world, ids), other(world, other_ids) {}

  Scope one;
  Scope other;
};

// All the grid. Where a program id chooses from a table of pointers, each value of it is a part of
// its own, in which the tensor and its strides are plain numbers.
std::deque<Programs> parts_of_grid(World& world);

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

Scope& on_any_trips(Scope& program, ttir::BlockId block, const std::string& name);
Access access_of(Scope& program, ttir::OpId op, const Names& names);
// They have a byte in common. Both are taken to be inside their views.
Truth touch_one_byte(const Access& a, const Access& b);
bool may_share_memory(const Access& a, const Access& b);

}  // namespace kvproof::proofs::triton
