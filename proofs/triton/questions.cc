#include "proofs/triton/questions.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <set>

namespace kvproof::proofs::triton {
namespace {

// An instance of a relation reads more cells, of which it says more. With few cells, twice is
// cheap.
constexpr size_t kFewCells = 12;
constexpr std::chrono::milliseconds kLeastLongTime(20'000);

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
      // The range of what is linear follows from its term.
      if (atom.role != Role::kDerived || atom.is_nonlinear) add_range(atom);
      question_.is_nonlinear |= atom.is_nonlinear;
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

Questions::Questions(Cells& cells, const Limits& limits)
    : cells_(cells),
      limits_(limits),
      long_time_(std::max(kLeastLongTime, std::chrono::ceil<std::chrono::milliseconds>(
                                              limits.deadline - std::chrono::steady_clock::now()) /
                                              3)),
      solver_(limits.poll) {}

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
  question.risings = cells_.risings(question.reads);
  for (const Cells::Rising& rising : question.risings) {
    for (size_t at = 0; at < rising.cells.size(); ++at) {
      // At fixed places, cells mostly come in order.
      const size_t first = rising.cells.size() <= kFewCells || at == 0 ? 0 : at - 1;
      for (size_t other = first; other < at; ++other) {
        closure.add(rising.orders(rising.cells[other], rising.cells[at]));
        closure.add(rising.orders(rising.cells[at], rising.cells[other]));
      }
    }
  }
  return question;
}

Answer Questions::ask(Question& question, const Truth& further, std::chrono::milliseconds most) {
  if (further.is(false)) return Answer::kImpossible;
  const auto deadline = std::min(limits_.deadline, std::chrono::steady_clock::now() + most);
  const Solver::Solution last_solution = solver_.solution();
  Answer answer = Answer::kUnknown;
  do {
    const auto left = deadline - std::chrono::steady_clock::now();
    answer = Answer::kUnknown;
    if (is_late() || left.count() <= 0) break;
    ++count_;
    std::vector<Fact> facts = question.facts;
    facts.push_back(further.fact());
    answer = solver_.solve(facts, question.is_nonlinear ? Products::kSome : Products::kNone,
                           std::chrono::ceil<std::chrono::milliseconds>(left));
  } while (answer == Answer::kPossible && add_broken_orderings(question));
  if (answer != Answer::kPossible) solver_.return_to(last_solution);
  return answer;
}

// There is one for each pair of cells, and few of them matter.
bool Questions::add_broken_orderings(Question& question) {
  const size_t known = question.facts.size();
  for (const Cells::Rising& rising : question.risings) {
    std::multimap<Key, std::pair<const Cells::Placed*, Wide>> by_place;
    for (const Cells::Placed& cell : rising.cells) {
      if (!holds(cell.exists)) continue;
      Key place;
      for (const Symbolic& one : cell.index) place.push_back(value_of(one));
      by_place.emplace(place, std::pair(&cell, value_of(cell.value)));
    }
    for (auto one = by_place.begin(); one != by_place.end(); ++one) {
      if (one == by_place.begin()) continue;
      const auto& [place, earlier] = *std::prev(one);
      const Wide apart = one->first.back() - place.back();
      const Wide rise = one->second.second - earlier.second;
      const bool is_one_row = std::equal(place.begin(), place.end() - 1, one->first.begin());
      if (!is_one_row ||
          (rise >= apart * rising.steps.least && rise <= apart * rising.steps.most)) {
        continue;
      }
      question.facts.push_back(rising.orders(*earlier.first, *one->second.first).fact());
      question.facts.push_back(rising.orders(*one->second.first, *earlier.first).fact());
    }
  }
  return question.facts.size() != known;
}

Answer Questions::ask(const Truth& goal, std::chrono::milliseconds most) {
  if (goal.is(false)) return Answer::kImpossible;
  Question question = pose(goal);
  return ask(question, true, most);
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

bool Questions::minimize(Question& question, const Symbolic& value, Truth& kept) {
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
