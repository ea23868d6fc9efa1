// One lane of one of a kernel's values, as the prover knows it.
#pragma once

#include <vector>

#include "proofs/triton/arithmetic.h"
#include "ttir/kernel.h"

namespace kvproof::proofs::triton {

using Index = std::vector<Symbolic>;

struct Lane {
  Symbolic value;  // Its ideal value. Of a pointer: bytes from its view's first element.
  Symbolic meant;  // The same, had nothing wrapped. It equals `value` wherever `wrapped` is false.
  Symbolic view = ttir::kNone;  // Of a pointer, or of an integer that is an address.
  Truth wrapped = false;
  Truth padded = false;  // It comes from a cell that holds padding.
  Truth sunk = false;    // It comes from a cell that names a sink.

  Lane(const Symbolic& number = 0) : value(number), meant(number) {}

  // Takes on the history of a lane that it is made from.
  Lane& inherit(const Lane& source);
  std::vector<Symbolic> roots() const {
    return {value, meant, view, wrapped.bit(), padded.bit(), sunk.bit()};
  }
};

Lane choose_lane(const Truth& condition, const Lane& if_true, const Lane& if_false);
// As an operation finds it in a register.
Lane read_lane(const Lane& lane, ttir::Reading reading, int bits);
// The caller deals with results that are undefined.
Lane integer_lane(ttir::IntegerOp op, const Lane& a, const Lane& b, int bits);

}  // namespace kvproof::proofs::triton
