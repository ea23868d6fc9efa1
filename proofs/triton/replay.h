// Runs the programs of a counterexample on the executor. Only what shows there is a refutation.
#pragma once

#include <string>
#include <variant>

#include "proofs/triton/contents.h"
#include "proofs/triton/scope.h"
#include "ttir/run/run.h"

namespace kvproof::proofs::triton {

struct Example {
  Property property = Property::kBounds;
  ttir::Site site;
  std::optional<ttir::Site> other;
  ttir::ViewId view = ttir::kNone;
  int64_t offset_bytes = 0;
};

// What the run shows, which may be an earlier fault than the example's. Or why it shows nothing.
std::variant<Refutation, std::string> replay(World& world, Contents& contents,
                                             const Example& example);

// As in "the store at kernel.py:12".
std::string access_words(const ttir::Op& op);

}  // namespace kvproof::proofs::triton
