// Proves a launch as it was captured. Where facts are not stated it guesses them from the data, and
// grows the launch to a deployment's size.
#pragma once

#include <string>
#include <vector>

#include "proofs/triton/decide.h"

namespace kvproof::proofs::triton {

struct Proving {
  Claim claim;  // As it was decided: with the guesses, and at the grown sizes.
  Verdict verdict;
  std::vector<std::string> notes;  // What was grown and to what, and what was not and why.
};

Proving prove_launch(const Claim& stated, const Limits& limits);

}  // namespace kvproof::proofs::triton
