// Decides a launch of one size under guesses, from the widest to the data itself, and keeps a
// counterexample only if it needs no contents that may be illegal.
#pragma once

#include "proofs/triton/guessing/guesses.h"
#include "proofs/triton/guessing/prove_launch.h"

namespace kvproof::proofs::triton::guessing {

struct Trial : Proving {
  Width width = Width::kWide;
  // A race that was left out of the verdict, since it needs indices that name one row.
  std::optional<std::string> aliasing;

  bool has(Obstacle obstacle) const;
};

// For a claim that has a narrower one to fall back on.
inline constexpr std::chrono::seconds kLongestTry{5};

// With a part of the time that is left.
Limits share(const Limits& limits, double part);
Limits at_longest(Limits limits, std::chrono::seconds time);
// As in "kernel.py:12, where lens[0] is 3".
std::string counterexample_words(const Claim& claim, const Refutation& refutation);
// In place of a refutation whose cells in these views may be illegal.
Doubt doubt_of(const Claim& claim, const Refutation& refutation, const std::set<ViewId>& unsure);

class Trials {
 public:
  Trials(const Guesses& guesses, const Claim& stated, const Flow& flow)
      : guesses_(guesses), stated_(stated), flow_(flow) {}

  Trial once(const ttir::Launch& sized, Width width, const Limits& limits) const;
  Trial narrowing(const ttir::Launch& sized, Width widest, const Limits& limits) const;
  // Turns the refutations that `is_unsure` picks into doubts.
  void doubt(Trial& trial, const std::function<bool(const Refutation&)>& is_unsure) const;
  // Makes the safe sizes of its overflows hold under the widest guesses, or takes them out.
  void widen_safe_sizes(Trial& trial, const Limits& limits) const;

 private:
  Trial decided(Claim claim, Width width, const Limits& limits) const;
  Trial between(Trial wide, Trial pinned, const Limits& limits) const;
  std::vector<std::string> words_at(const ttir::Launch& sized, Width width) const;
  std::optional<SafeSize> safe_size(const Verdict& verdict, const Refutation& overflow) const;
  bool is_payload(ViewId view) const;
  bool is_free(const Claim& claim, ViewId view) const;
  bool needs_aliasing(const Claim& claim, const Refutation& refutation) const;
  bool is_robust(const Claim& claim, const Refutation& refutation) const;
  bool is_of_grown_index(const Refutation& refutation) const;
  bool is_grounded(const Claim& claim, const Refutation& refutation) const;

  const Guesses& guesses_;
  const Claim& stated_;
  const Flow& flow_;
};

}  // namespace kvproof::proofs::triton::guessing
