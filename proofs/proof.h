// An obligation is ordinary C++. It names its inputs, assumes some facts, runs the shipped code on
// symbolic integers, and claims other facts. It is run once for each path through its branches.
// Every claim on every path becomes a goal for the solver.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "proofs/term.h"

namespace kvproof::proofs {

// Text in which each {} stands for the next term's value in a counterexample.
struct Words {
  std::string text;
  std::vector<Term> terms;
};

struct Goal {
  std::vector<Term> variables;  // In the order in which a counterexample is made small.
  std::vector<Fact> premises;
  std::vector<Fact> hints;  // Instances of lemmas: always true, and no premises.
  Fact claim = true;
  bool is_arithmetic = false;  // An integer operation made it, rather than the obligation.
  bool is_lemma = false;       // It gets only its own hints, lest it assume itself.
  Words failure;
  Words fix;
};

// Ends a path whose premises cannot hold.
struct DeadEnd : std::exception {};

class Proof {
 public:
  // The goals of all paths.
  static std::vector<Goal> unfold(const std::function<void(Proof&)>& obligation);
  // The one that this thread is unfolding.
  static Proof& current();

  // Any value from `least` to `most`. Names are distinct, and appear in counterexamples.
  Term any(const std::string& name, const Term& least, const Term& most);
  // Any integer at all, for a lemma.
  Term any_integer(const std::string& name);
  void assume(const Fact& fact);
  void hint(const Fact& lemma_instance);
  // What follows may rely on it.
  void claim(const Fact& fact, Words failure, Words fix = {});

  // Splits the run into one path on which the fact holds, and one on which it does not.
  bool branch(const Fact& fact);
  // True or false if the fact or its negation is a premise, and otherwise the fact itself.
  Fact settled(const Fact& fact) const;
  bool either() { return next_decision(); }

  // For machine.h: what an operation needs, and how to tell a user what was being computed.
  void require(const Fact& fact, const Words& failure);
  void computing(Words subject, Words fix = {});
  int32_t wide_bits = 64;
  int32_t wide_unit = 1;  // Wide numbers of fewer than 64 bits are kept in elements of this size.

 private:
  bool next_decision();
  void add_goal(const Fact& fact, bool is_arithmetic, Words failure, Words fix);

  std::vector<bool> decisions_;  // Those to repeat, and then those made.
  size_t repeated_ = 0;
  size_t taken_ = 0;
  Goal so_far_;
  Words subject_;
  Words subject_fix_;
  std::vector<Goal> goals_;
};

}  // namespace kvproof::proofs
