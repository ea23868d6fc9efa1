// How far a launch is grown: its pools to 2^32 elements, and its batch and context to what a
// deployment has.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proofs/triton/guessing/resizing.h"

namespace kvproof::proofs::triton::guessing {

struct Plan {
  Growth growth;
  Grown grown;
};

class Planner {
 public:
  Planner(const ttir::Launch& launch, const Flow& flow, const Guesses& guesses)
      : launch_(launch), flow_(flow), guesses_(guesses) {}

  // None if no pool grows. The notes say why one that should does not.
  std::optional<Plan> pools(std::vector<std::string>& notes) const;
  // Each on top of `base`. None if the launch has no such thing. They may throw CannotGrow.
  std::optional<Plan> with_context(const Growth& base) const;
  std::optional<Plan> with_batch(const Growth& base) const;
  // With the same batch, whose tokens are so many more.
  Plan with_more_tokens(Growth base, int64_t more) const;
  // The views that guessed indices take for pools.
  std::set<ViewId> pool_views() const;

 private:
  Plan plan(Growth growth) const;
  std::set<ViewId> pools_of(ViewId index) const;
  std::vector<std::set<ViewId>> families() const;
  int64_t wanted_factor(const std::set<ViewId>& family) const;
  bool finds_rows_of_batch(ViewId view) const;
  Growth to_rows(Growth growth, int64_t rows) const;
  bool is_plausible(const Plan& plan, bool limits_all) const;

  const ttir::Launch& launch_;
  const Flow& flow_;
  const Guesses& guesses_;
};

}  // namespace kvproof::proofs::triton::guessing
