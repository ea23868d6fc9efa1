#include "proofs/triton/narrowing.h"

#include <algorithm>

#include "proofs/triton/arithmetic.h"

namespace kvproof::proofs::triton {

Narrowing::Narrowing(const Truth& known) { learn(known); }

void Narrowing::learn(const Truth& truth) {
  if (truth.atom == nullptr || !done_.emplace(truth.atom, truth.is_negated ? 0 : 1).second) return;
  const std::vector<Symbolic>& operands = truth.atom->operands;
  if (truth.atom->name == kBoth && !truth.is_negated) {
    for (const Symbolic& operand : operands) learn(operand.as_truth().value());
  }
  if (truth.atom->name == kBoth || operands[0].parts.size() != 1) return;
  // A comparison of one atom has been divided by its factor.
  const Atom* atom = operands[0].parts[0].atom;
  const Wide bound = -operands[0].constant;
  Range& range = ranges_.try_emplace(atom, atom->range).first->second;
  if (!truth.is_negated) {
    range.most = std::min(range.most, bound);
    if (truth.atom->name != kAtMostZero) range.least = std::max(range.least, bound);
  } else if (truth.atom->name == kAtMostZero) {
    range.least = std::max(range.least, bound + 1);
  } else if (range.least == bound) {
    ++range.least;
  }
}

Symbolic Narrowing::of_atom(const Atom& atom) {
  if (const auto known = done_.find(&atom); known != done_.end()) return known->second;
  Symbolic value = atom.value();
  if (atom.rebuild) {
    std::vector<Symbolic> operands;
    operands.reserve(atom.operands.size());
    for (const Symbolic& operand : atom.operands) operands.push_back((*this)(operand));
    if (key_of(operands) != key_of(atom.operands)) value = atom.rebuild(operands);
  }
  if (const auto known = ranges_.find(&atom); known != ranges_.end() && value.parts.size() == 1) {
    value = larger(smaller(value, known->second.most), known->second.least);
  }
  return done_[&atom] = value;
}

Symbolic Narrowing::operator()(const Symbolic& value) {
  Symbolic sum = value.constant;
  for (const auto& [atom, factor] : value.parts) sum = sum + of_atom(*atom) * factor;
  return sum;
}

Truth Narrowing::operator()(const Truth& truth) { return is_set((*this)(truth.bit())); }

}  // namespace kvproof::proofs::triton
