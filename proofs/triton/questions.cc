#include "proofs/triton/questions.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <set>

namespace kvproof::proofs::triton {
namespace {

// An instance of a relation reads more cells, of which it says more. With few cells, twice is
// cheap.
constexpr size_t kFewCells = 12;

// Gathers what holds of the atoms that it meets.
class Closure {
 public:
  Closure(Cells& cells, Question& question) : cells_(cells), question_(question) {}

  void add(const Truth& truth) {
    if (truth.is(true) || !added_.emplace(truth.atom, truth.is_negated).second) return;
    question_.facts.push_back(truth.fact());
    meet({truth.bit()});
  }

  void meet(const std::vector<Symbolic>& values) {
    visit_atoms(values, seen_, [&](const Atom& atom) {
      atoms.push_back(&atom);
      for (const Truth& axiom : atom.axioms) question_.facts.push_back(axiom.fact());
      const bool has_plain_range = atom.role == Role::kDerived && atom.name != "remainder" &&
                                   atom.name != "product" && atom.name != "ratio" &&
                                   atom.name != "modulus" && atom.name != "within";
      if (!has_plain_range) add_range(atom);
      std::ranges::move(cells_.reads_of(atom), std::back_inserter(question_.reads));
    });
  }

  std::vector<const Atom*> atoms;

 private:
  void add_range(const Atom& atom) {
    const auto [least, most] = atom.range;
    if (least != -kUnbounded) question_.facts.push_back(term_of(least) <= atom.term);
    if (most != kUnbounded) question_.facts.push_back(atom.term <= term_of(most));
  }

  Cells& cells_;
  Question& question_;
  std::vector<bool> seen_;
  std::set<std::pair<const Atom*, bool>> added_;
};

}  // namespace

std::string Question::approximation() const {
  const Atom* oldest = nullptr;
  for (const Atom* atom : own_atoms) {
    if (atom->approximation.empty()) continue;
    const auto rank = [](const Atom* one) {
      return std::pair(one->role == Role::kUndefined, one->number);
    };
    if (oldest == nullptr || rank(atom) < rank(oldest)) oldest = atom;
  }
  return oldest == nullptr ? "" : oldest->approximation;
}

Question Questions::pose(const Truth& goal, const std::vector<Symbolic>& mentioned,
                         const Truth& premise) {
  Question question;
  Closure closure(cells_, question);
  closure.add(goal);
  question.own_reads = question.reads.size();
  closure.meet(mentioned);
  closure.add(premise);
  question.own_atoms = closure.atoms;
  for (const Atom* atom : question.own_atoms) {
    for (const Atom* lane : atom->at_lane ? question.own_atoms : std::vector<const Atom*>()) {
      const bool fits = lane->role == Role::kLane && lane->range.most == atom->lanes - 1;
      if (fits) closure.add(atom->at_lane(lane->value()));
    }
  }
  size_t done = 0;
  for (int round = 0; round == 0 || (round == 1 && question.reads.size() <= kFewCells); ++round) {
    for (const size_t end = question.reads.size(); done < end; ++done) {
      for (const Truth& truth : cells_.relations_naming(question.reads[done])) closure.add(truth);
    }
  }
  for (const Truth& truth : cells_.orderings(question.reads)) closure.add(truth);
  return question;
}

Answer Questions::ask(const Question& question, const Truth& further,
                      std::chrono::milliseconds most) {
  if (further.is(false)) return Answer::kImpossible;
  if (is_late()) return Answer::kUnknown;
  ++count_;
  std::vector<Fact> facts = question.facts;
  facts.push_back(further.fact());
  const auto left = limits_.deadline - std::chrono::steady_clock::now();
  return solver_.solve(facts, Products::kRare,
                       std::min(most, std::chrono::ceil<std::chrono::milliseconds>(left)));
}

Answer Questions::ask(const Truth& goal, std::chrono::milliseconds most) {
  return goal.is(false) ? Answer::kImpossible : ask(pose(goal), true, most);
}

bool Questions::is_late() const {
  if (limits_.poll) limits_.poll();
  return std::chrono::steady_clock::now() >= limits_.deadline;
}

Wide Questions::value_of(const Symbolic& value) {
  if (value.is_number()) return value.constant;
  absl::int128 number = 0;
  if (!absl::SimpleAtoi(solver_.value_of(value.term()), &number)) {
    throw ttir::Unsupported("a counterexample with a number of over 128 bits");
  }
  return static_cast<Wide>(number);
}

bool Questions::minimize(const Question& question, const Symbolic& value, Truth& kept) {
  Wide least = std::max<Wide>(value.range().least, 0);
  Wide best = value_of(value);
  bool is_exact = true;
  // Most values can be tiny, or not fall at all.
  for (int tries = 0; least < best && is_exact; ++tries) {
    const Wide asked = tries == 0   ? least
                       : tries == 1 ? best - 1
                       : tries < 5  ? least
                                    : least + (best - least) / 2;
    const Answer answer = ask(question, kept && value <= asked, kShortQuestion);
    is_exact = answer != Answer::kUnknown;
    if (answer == Answer::kPossible) best = value_of(value);
    if (answer == Answer::kImpossible) least = asked + 1;
  }
  kept = kept && value <= best;
  return is_exact;
}

}  // namespace kvproof::proofs::triton
