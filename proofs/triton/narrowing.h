// An address matters only where its access happens. There a mask has narrowed the lanes and a guard
// has ruled out padding, so that more of its choices and divisions can be worked out.
#pragma once

#include <map>

#include "proofs/triton/symbolic.h"

namespace kvproof::proofs::triton {

class Narrowing {
 public:
  explicit Narrowing(const Truth& known);

  // Where `known` holds, the result equals the argument.
  Symbolic operator()(const Symbolic& value);
  Truth operator()(const Truth& truth);

 private:
  void learn(const Truth& truth);
  Symbolic of_atom(const Atom& atom);

  std::map<const Atom*, Range> ranges_;
  std::map<const Atom*, Symbolic> done_;
};

}  // namespace kvproof::proofs::triton
