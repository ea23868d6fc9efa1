// Asks the solver whether something can be so, with just the axioms and facts that bear on it.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "proofs/solver.h"
#include "proofs/triton/cells.h"
#include "proofs/triton/decide.h"

namespace kvproof::proofs::triton {

struct Question {
  std::vector<Fact> facts;
  std::vector<const Atom*> own_atoms;  // Without those that only a relation brought in.
  std::vector<Cells::Read> reads;
  std::vector<Cells::Rising> risings;
  bool is_nonlinear = false;
  size_t own_reads = 0;  // The first so many are the goal's.

  // One that it rests on, or nothing.
  std::string approximation() const;
};

// It leaves the atoms half made, so nothing more may be asked of them.
struct OutOfTime {};

class Questions {
 public:
  Questions(Cells& cells, const Limits& limits);

  // A solution will also give values to those `mentioned`.
  Question pose(const Truth& goal, const std::vector<Symbolic>& mentioned = {},
                const Truth& premise = true);
  // `further` names only what the question does. The question learns from it.
  Answer ask(Question& question, const Truth& further, std::chrono::milliseconds most);
  Answer ask(const Truth& goal, std::chrono::milliseconds most);

  // In the last solution found.
  Wide value_of(const Symbolic& value);
  bool holds(const Truth& truth) { return value_of(truth.bit()) == 1; }

  // Makes a value that is never negative as small as it can be where `kept` holds, and adds that to
  // `kept`. The last solution must be one of the question. False if the solver ran out of time.
  bool minimize(Question& question, const Symbolic& value, Truth& kept);

  // Also polls.
  bool is_late() const;
  // The time for one question that a proof needs. It leaves some for the others.
  std::chrono::milliseconds long_time() const { return long_time_; }
  int64_t count() const { return count_; }

 private:
  bool add_broken_orderings(Question& question);

  Cells& cells_;
  const Limits& limits_;
  std::chrono::milliseconds long_time_;
  Solver solver_;
  int64_t count_ = 0;
};

// For a question whose answer only makes a report better, or a later question easier.
inline constexpr std::chrono::milliseconds kShortQuestion(2000);

}  // namespace kvproof::proofs::triton
