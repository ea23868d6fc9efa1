#include "proofs/proof.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <utility>

namespace kvproof::proofs {
namespace {

thread_local Proof* unfolding = nullptr;

}  // namespace

std::vector<Goal> Proof::unfold(const std::function<void(Proof&)>& obligation) {
  std::vector<Goal> goals;
  std::vector<bool> decisions;
  while (true) {
    Proof proof;
    proof.decisions_ = decisions;
    proof.repeated_ = decisions.size();
    try {
      unfolding = &proof;
      const absl::Cleanup leave = [] { unfolding = nullptr; };
      obligation(proof);
    } catch (const DeadEnd&) {  // NOLINT(bugprone-empty-catch): the goals before it stand.
    }
    std::ranges::move(proof.goals_, std::back_inserter(goals));

    // Depth first: flip the last branch whose false side has not been taken yet.
    decisions = std::move(proof.decisions_);
    while (!decisions.empty() && !decisions.back()) decisions.pop_back();
    if (decisions.empty()) return goals;
    decisions.back() = false;
  }
}

Proof& Proof::current() {
  if (unfolding == nullptr) throw std::logic_error("a symbolic integer is used outside a proof");
  return *unfolding;
}

Term Proof::any(const std::string& name, const Term& least, const Term& most) {
  const auto has_name = [&](const Term& variable) { return variable.node->name == name; };
  if (std::ranges::any_of(so_far_.variables, has_name)) {
    throw std::logic_error("two variables are called " + name);
  }
  Term variable = so_far_.variables.emplace_back(name);
  assume(least <= variable && variable <= most);
  return variable;
}

Term Proof::any_integer(const std::string& name) {
  so_far_.is_lemma = true;
  return so_far_.variables.emplace_back(name);
}

void Proof::assume(const Fact& fact) {
  if (fact.is(false)) throw DeadEnd{};
  if (!fact.is(true)) so_far_.premises.push_back(fact);
}

void Proof::hint(const Fact& lemma_instance) {
  if (!lemma_instance.is(true)) so_far_.hints.push_back(lemma_instance);
}

void Proof::claim(const Fact& fact, Words failure, Words fix) {
  add_goal(fact, false, std::move(failure), std::move(fix));
}

void Proof::require(const Fact& fact, const Words& failure) {
  if (fact.is(true)) return;
  Words both = subject_;
  both.text += both.text.empty() ? failure.text : ": " + failure.text;
  both.terms.insert(both.terms.end(), failure.terms.begin(), failure.terms.end());
  add_goal(fact, true, std::move(both), subject_fix_);
}

void Proof::computing(Words subject, Words fix) {
  subject_ = std::move(subject);
  subject_fix_ = std::move(fix);
}

void Proof::add_goal(const Fact& fact, bool is_arithmetic, Words failure, Words fix) {
  // While this path still repeats an earlier one, that path has made the same goals already.
  if (taken_ >= repeated_) {
    Goal& goal = goals_.emplace_back(so_far_);
    goal.claim = fact;
    goal.is_arithmetic = is_arithmetic;
    goal.failure = std::move(failure);
    goal.fix = std::move(fix);
  }
  assume(fact);
}

Fact Proof::settled(const Fact& fact) const {
  if (fact.is(true) || fact.is(false)) return fact;
  for (const Fact& premise : so_far_.premises) {
    if (same(premise.node, fact.node)) return true;
    if (same((!premise).node, fact.node)) return false;
  }
  return fact;
}

bool Proof::branch(const Fact& fact) {
  if (const Fact known = settled(fact); known.is(true) || known.is(false)) return known.is(true);
  const bool holds = next_decision();
  assume(holds ? fact : !fact);
  return holds;
}

bool Proof::next_decision() {
  if (taken_ == decisions_.size()) decisions_.push_back(true);
  return decisions_[taken_++];
}

}  // namespace kvproof::proofs
