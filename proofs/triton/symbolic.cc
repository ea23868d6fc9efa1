#include "proofs/triton/symbolic.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ttir/kernel.h"

namespace kvproof::proofs::triton {
namespace {

thread_local Algebra* current_algebra = nullptr;

Wide magnitude_of(Wide a) { return a < 0 ? -a : a; }

// Of two ends of ranges.
Wide saturated_product(Wide a, Wide b) {
  if (a == 0 || b == 0) return 0;
  Wide result = 0;
  const bool is_huge = __builtin_mul_overflow(a, b, &result);
  if (is_huge) return (a < 0) == (b < 0) ? kUnbounded : -kUnbounded;
  return std::clamp(result, -kUnbounded, kUnbounded);
}

// An end that lies past the other side's limit moves back, so that only its own means "none".
Range settled(Wide least, Wide most) {
  return {std::clamp(least, -kUnbounded, kUnbounded - 1),
          std::clamp(most, -kUnbounded + 1, kUnbounded)};
}

Wide exact_product(Wide a, Wide b) {
  const Wide result = saturated_product(a, b);
  if (magnitude_of(result) == kUnbounded) throw ttir::Unsupported("a number of over 120 bits");
  return result;
}

Symbolic divided_exactly(Symbolic a, Wide divisor) {
  for (Symbolic::Part& part : a.parts) part.factor /= divisor;
  a.constant /= divisor;
  return a;
}

Truth condition(const std::string& name, std::vector<Symbolic> operands,
                const std::function<Fact()>& fact, Truth (*rebuild)(Operands)) {
  return {&Algebra::atom(name, std::move(operands),
                         [&](Atom& atom) {
                           atom.range = {0, 1};
                           atom.rebuild = [rebuild](Operands of) { return rebuild(of).bit(); };
                           atom.fact = fact();
                           atom.term = proofs::choose(*atom.fact, 1, 0);
                         }),
          false};
}

// If `value` has one of two numbers, by a condition.
std::optional<Truth> test_both_cases(const Symbolic& value, bool (*test)(Wide)) {
  if (value.parts.size() != 1 || !value.parts[0].atom->fact) return {};
  return choose_truth({value.parts[0].atom, false}, test(value.constant + value.parts[0].factor),
                      test(value.constant));
}

// The range of `value` where `known` holds.
Range range_where(const Truth& known, const Symbolic& value) {
  Range range = value.range();
  if (known.atom->name != kAtMostZero) return range;
  const Symbolic& tested = known.atom->operands[0];
  const Symbolic at_most_zero = known.is_negated ? 1 - tested : tested;
  if (const Symbolic rest = value - at_most_zero; rest.is_number()) {
    range.most = std::min(range.most, rest.constant);
  }
  if (const Symbolic rest = value + at_most_zero; rest.is_number()) {
    range.least = std::max(range.least, rest.constant);
  }
  return range;
}

}  // namespace

Range hull(const Range& a, const Range& b) {
  return {std::min(a.least, b.least), std::max(a.most, b.most)};
}

Range range_of_product(const Range& a, const Range& b) {
  const auto [least, most] =
      std::minmax({saturated_product(a.least, b.least), saturated_product(a.least, b.most),
                   saturated_product(a.most, b.least), saturated_product(a.most, b.most)});
  return settled(least, most);
}

Wide common_divisor(const Symbolic& a, Wide with) {
  Wide divisor = magnitude_of(with);
  for (const Symbolic::Part& part : a.parts) {
    for (Wide other = magnitude_of(part.factor); other != 0;) {
      divisor = std::exchange(other, divisor % other);
    }
  }
  return divisor;
}

Wide rounded_down(Wide a, Wide divisor) { return a / divisor - (a % divisor < 0 ? 1 : 0); }

Term term_of(Wide number) {
  if (magnitude_of(number) <= std::numeric_limits<int64_t>::max()) {
    return {static_cast<int64_t>(number)};
  }
  constexpr int64_t kLimb = int64_t{1} << 62;
  return term_of(number / kLimb) * kLimb + term_of(number % kLimb);
}

Fact Truth::fact() const {
  if (atom == nullptr) return is_negated;
  return is_negated ? !atom->fact.value() : atom->fact.value();
}

Symbolic Truth::bit() const {
  const Symbolic plain = atom == nullptr ? 0 : atom->value();
  return is_negated ? 1 - plain : plain;
}

Range Symbolic::range() const {
  Range sum = {constant, constant};
  for (const auto& [atom, factor] : parts) {
    const Range part = range_of_product(atom->range, {factor, factor});
    sum = settled(
        std::min(sum.least, part.least) == -kUnbounded ? -kUnbounded : sum.least + part.least,
        std::max(sum.most, part.most) == kUnbounded ? kUnbounded : sum.most + part.most);
  }
  return sum;
}

Term Symbolic::term() const {
  std::optional<Term> sum;
  if (constant != 0 || is_number()) sum = term_of(constant);
  for (const auto& [atom, factor] : parts) {
    const Term part = factor == 1 ? atom->term : term_of(factor) * atom->term;
    sum = sum ? *sum + part : part;
  }
  return sum.value();
}

std::optional<Truth> Symbolic::as_truth() const {
  if (is(0) || is(1)) return is(1);
  if (parts.size() != 1 || !parts[0].atom->fact) return {};
  if (constant == 0 && parts[0].factor == 1) return Truth(parts[0].atom, false);
  if (constant == 1 && parts[0].factor == -1) return Truth(parts[0].atom, true);
  return {};
}

Key key_of(const std::vector<Symbolic>& values) {
  Key key;
  for (const Symbolic& value : values) {
    key.insert(key.end(), {Wide{value.parts.size()}, value.constant});
    for (const auto& [atom, factor] : value.parts) key.insert(key.end(), {atom->number, factor});
  }
  return key;
}

Symbolic Atom::value() const {
  // One with axioms stays, since they may say more than its value.
  if (range.least == range.most && role != Role::kUnknown && role != Role::kCell)
    return range.least;
  Symbolic alone;
  alone.parts.push_back({this, 1});
  return alone;
}

Algebra::Algebra() : outer_(std::exchange(current_algebra, this)) {}
Algebra::~Algebra() { current_algebra = outer_; }

size_t Algebra::age() { return current_algebra->atoms_.size(); }

Atom& Algebra::atom(const std::string& name, std::vector<Symbolic> operands,
                    const std::function<void(Atom&)>& complete) {
  Atom*& known = current_algebra->known_[{name, key_of(operands)}];
  if (known == nullptr) {
    known = &current_algebra->atoms_.emplace_back(Atom{age(), name, std::move(operands)});
    complete(*known);
  }
  return *known;
}

Symbolic Algebra::variable(const std::string& name, const Range& range, Role role) {
  return atom(name, {},
              [&](Atom& made) {
                made.role = role;
                made.range = range;
                made.term = Term(name);
              })
      .value();
}

Atom& Algebra::fresh(const Range& range, std::string approximation, Role role) {
  return atom("any." + std::to_string(age()), {}, [&](Atom& made) {
    made.role = role;
    made.range = range;
    made.term = Term(made.name);
    made.approximation = std::move(approximation);
  });
}

Atom& Algebra::function(const std::string& name, std::vector<Symbolic> arguments,
                        const Range& range) {
  return atom(name, std::move(arguments), [&](Atom& made) {
    std::vector<Term> terms;
    terms.reserve(made.operands.size());
    for (const Symbolic& argument : made.operands) terms.push_back(argument.term());
    made.role = Role::kUnknown;
    made.range = range;
    made.term = call(name, terms);
  });
}

void visit_atoms(const std::vector<Symbolic>& roots, std::vector<bool>& seen,
                 const std::function<void(const Atom&)>& visit) {
  seen.resize(Algebra::age());
  std::vector<const Atom*> waiting;
  const auto meet = [&](const Atom* atom) {
    if (atom == nullptr || seen[atom->number]) return;
    seen[atom->number] = true;
    waiting.push_back(atom);
  };
  const auto meet_all = [&](const std::vector<Symbolic>& values) {
    for (const Symbolic& value : values) {
      for (const Symbolic::Part& part : value.parts) meet(part.atom);
    }
  };
  meet_all(roots);
  while (!waiting.empty()) {
    const Atom& atom = *waiting.back();
    waiting.pop_back();
    visit(atom);
    meet_all(atom.operands);
    for (const Truth& axiom : atom.axioms) meet(axiom.atom);
  }
}

bool depends_on(const std::vector<Symbolic>& roots, const std::function<bool(const Atom&)>& test) {
  std::vector<bool> seen;
  bool found = false;
  visit_atoms(roots, seen, [&](const Atom& atom) { found = found || test(atom); });
  return found;
}

bool is_approximate(const Symbolic& value) {
  return depends_on({value}, [](const Atom& atom) {
    return !atom.approximation.empty() && atom.role != Role::kUndefined;
  });
}

Truth operator!(const Truth& a) { return {a.atom, !a.is_negated}; }

Truth operator&&(const Truth& a, const Truth& b) {
  if (a.is(false) || b.is(true)) return a;
  if (b.is(false) || a.is(true)) return b;
  if (a.atom == b.atom) return a.is_negated == b.is_negated ? a : false;
  return condition(
      kBoth, {a.bit(), b.bit()}, [&] { return a.fact() && b.fact(); },
      [](Operands of) { return of[0] == 1 && of[1] == 1; });
}

Truth choose_truth(const Truth& condition, const Truth& if_true, const Truth& if_false) {
  if (if_true.atom == if_false.atom && if_true.is_negated == if_false.is_negated) return if_true;
  if (if_true.is(true)) return condition || if_false;
  if (if_false.is(true)) return !condition || if_true;
  return (condition && if_true) || (!condition && if_false);
}

Symbolic operator+(const Symbolic& a, const Symbolic& b) {
  Symbolic sum(exact_product(a.constant + b.constant, 1));
  std::ranges::merge(a.parts, b.parts, std::back_inserter(sum.parts),
                     [](const auto& x, const auto& y) { return x.atom->number < y.atom->number; });
  for (size_t at = 1; at < sum.parts.size(); ++at) {
    if (sum.parts[at].atom != sum.parts[at - 1].atom) continue;
    sum.parts[at].factor =
        exact_product(sum.parts[at].factor + std::exchange(sum.parts[at - 1].factor, 0), 1);
  }
  std::erase_if(sum.parts, [](const Symbolic::Part& part) { return part.factor == 0; });
  return sum;
}

Symbolic operator*(const Symbolic& a, Wide factor) {
  if (factor == 0) return 0;
  Symbolic multiple = a;
  multiple.constant = exact_product(a.constant, factor);
  for (Symbolic::Part& part : multiple.parts) part.factor = exact_product(part.factor, factor);
  return multiple;
}

Truth operator<=(const Symbolic& a, const Symbolic& b) {
  Symbolic excess = a - b;
  const Range range = excess.range();
  if (range.most <= 0 || range.least > 0) return range.most <= 0;
  if (const auto known = test_both_cases(excess, [](Wide x) { return x <= 0; })) return *known;
  if (excess.parts[0].factor < 0) return !(b + 1 <= a);
  const Wide divisor = common_divisor(excess);
  const Wide bound = rounded_down(-std::exchange(excess.constant, 0), divisor);
  excess = divided_exactly(excess, divisor);
  return condition(
      kAtMostZero, {excess - bound}, [&] { return excess.term() <= term_of(bound); },
      [](Operands of) { return of[0] <= 0; });
}

Truth operator==(const Symbolic& a, const Symbolic& b) {
  Symbolic difference = a - b;
  const Range range = difference.range();
  if (range.least > 0 || range.most < 0) return false;
  if (range.least == range.most) return true;
  if (const auto known = test_both_cases(difference, [](Wide x) { return x == 0; })) return *known;
  const Wide divisor = common_divisor(difference) * (difference.parts[0].factor < 0 ? -1 : 1);
  if (difference.constant % divisor != 0) return false;
  difference = divided_exactly(difference, divisor);
  return condition(
      "zero", {difference}, [&] { return difference.term() == 0; },
      [](Operands of) { return of[0] == 0; });
}

Truth is_in(const Symbolic& value, const Range& range) {
  return (range.least == -kUnbounded ? true : value >= range.least) &&
         (range.most == kUnbounded ? true : value <= range.most);
}

Truth are_equal(const std::vector<Symbolic>& a, const std::vector<Symbolic>& b) {
  Truth all = a.size() == b.size();
  for (size_t at = 0; at < a.size() && !all.is(false); ++at) all = all && a[at] == b[at];
  return all;
}

Symbolic choose(const Truth& condition, const Symbolic& if_true, const Symbolic& if_false) {
  if (condition.atom == nullptr) return condition.is(true) ? if_true : if_false;
  if (condition.is_negated) return choose(!condition, if_false, if_true);
  const Symbolic difference = if_true - if_false;
  const auto [one, other] = std::pair(if_true.as_truth(), if_false.as_truth());
  if (one && other) return choose_truth(condition, *one, *other).bit();
  if (difference.is_number()) return if_false + condition.bit() * difference.constant;

  // What the two have in common stays outside, where a division can still reach it.
  Symbolic common = if_true;
  common.constant = if_true.constant == if_false.constant ? if_true.constant : 0;
  std::erase_if(common.parts, [&](const Symbolic::Part& part) {
    return std::ranges::count(difference.parts, part.atom, &Symbolic::Part::atom) != 0;
  });
  Symbolic a = if_true - common;
  Symbolic b = if_false - common;
  Symbolic constants;
  constants.parts = {{nullptr, a.constant}, {nullptr, b.constant}};
  const Wide divisor = common_divisor(a, common_divisor(b, common_divisor(constants)));
  a = divided_exactly(a, divisor);
  b = divided_exactly(b, divisor);
  const Atom& chosen = Algebra::atom("choose", {condition.bit(), a, b}, [&](Atom& atom) {
    atom.range = hull(range_where(condition, a), range_where(!condition, b));
    atom.term = proofs::choose(condition.fact(), a.term(), b.term());
    atom.rebuild = [](Operands of) { return choose(of[0] == 1, of[1], of[2]); };
  });
  return common + chosen.value() * divisor;
}

Symbolic smaller(const Symbolic& a, const Symbolic& b) {
  const Truth is_first = a <= b;
  if (is_first.atom == nullptr || (a >= b).is(true)) return is_first.is(true) ? a : b;
  return Algebra::atom("smaller", {a, b},
                       [&](Atom& atom) {
                         atom.range = {std::min(a.range().least, b.range().least),
                                       std::min(a.range().most, b.range().most)};
                         atom.term = proofs::choose(a.term() <= b.term(), a.term(), b.term());
                         atom.rebuild = [](Operands of) { return smaller(of[0], of[1]); };
                       })
      .value();
}

}  // namespace kvproof::proofs::triton
