#include "proofs/triton/arithmetic.h"

#include <algorithm>
#include <utility>

#include "ttir/kernel.h"

namespace kvproof::proofs::triton {
namespace {

// With no more values than this, a factor or divisor is tried case by case, which is linear.
constexpr Wide kFewValues = 16;

bool has_few_values(const Range& range) { return range.most - range.least < kFewValues; }

Range range_of_quotient(const Range& a, Wide divisor) {
  return {a.least == -kUnbounded ? a.least : rounded_down(a.least, divisor),
          a.most == kUnbounded ? a.most : rounded_down(a.most, divisor)};
}

struct Division {
  Symbolic quotient;
  Symbolic remainder;
};

// Of what holds no whole multiple of the divisor.
Division divide_rest(const Symbolic& rest, Wide divisor) {
  const Range quotients = range_of_quotient(rest.range(), divisor);
  if (quotients.least == quotients.most) return {quotients.least, rest - quotients.least * divisor};
  if (rest.parts.size() == 1 && rest.parts[0].atom->fact) {
    const Truth condition(rest.parts[0].atom, false);
    const Symbolic if_true = rest.constant + rest.parts[0].factor;
    const Symbolic if_false = rest.constant;
    return {choose(condition, if_true / divisor, if_false / divisor),
            choose(condition, if_true % divisor, if_false % divisor)};
  }
  if (const Wide common = common_divisor(rest, divisor); common > 1) {
    const Symbolic fewer = rest / common;
    return {fewer / (divisor / common), fewer % (divisor / common) * common + rest % common};
  }
  const Atom& whole = Algebra::atom(kQuotient, {rest, divisor}, [&](Atom& atom) {
    atom.range = quotients;
    atom.term = rest.term() / term_of(divisor);
    atom.rebuild = [](Operands of) { return of[0] / of[1].constant; };
  });
  const Atom& left = Algebra::atom("remainder", {rest, divisor}, [&](Atom& atom) {
    atom.range = {0, divisor - 1};
    atom.term = rest.term() - term_of(divisor) * whole.term;
    atom.rebuild = [](Operands of) { return of[0] % of[1].constant; };
  });
  return {whole.value(), left.value()};
}

// Where a sum has both x and x / c, it is better written with x / c and x % c, which are unrelated.
Symbolic in_digits(Symbolic sum) {
  for (const Symbolic::Part& part : std::vector(sum.parts)) {
    if (part.atom->name != kQuotient) continue;
    const Symbolic& dividend = part.atom->operands[0];
    const Wide divisor = part.atom->operands[1].constant;
    const auto own =
        std::ranges::find(sum.parts, dividend.parts.back().atom, &Symbolic::Part::atom);
    if (own == sum.parts.end() || own->factor % dividend.parts.back().factor != 0) continue;
    const Symbolic digits = part.atom->value() * divisor + divide_rest(dividend, divisor).remainder;
    const Symbolic other = sum + (digits - dividend) * (own->factor / dividend.parts.back().factor);
    if (other.parts.size() <= sum.parts.size()) sum = other;
  }
  return sum;
}

Division divide(const Symbolic& dividend, Wide divisor) {
  const Symbolic a = in_digits(dividend);
  Symbolic whole(rounded_down(a.constant, divisor));
  for (const auto& [atom, factor] : a.parts) {
    if (factor % divisor == 0) whole.parts.push_back({atom, factor / divisor});
  }
  const Division rest = divide_rest(a - whole * divisor, divisor);
  return {whole + rest.quotient, rest.remainder};
}

// The fewest that hold it, with a sign.
int bits_of(const Range& range) {
  int bits = 1;
  while (!range.is_within(signed_range(bits))) {
    if (++bits > 100) throw ttir::Unsupported("bits of a number of over 100 bits");
  }
  return bits;
}

// Each run of ones keeps a field of the value.
Symbolic masked(const Symbolic& value, Wide mask) {
  if (mask < 0) return value - masked(value, ~mask);
  Symbolic sum;
  for (int first = 0; mask >> first != 0;) {
    int end = first;
    while (((mask >> end) & 1) != 0) ++end;
    const Wide unit = Wide{1} << first;
    if (end > first) sum = sum + low_bits(value / unit, end - first) * unit;
    first = end + 1;
  }
  return sum;
}

// Whether all bits of `low` lie below the lowest that `high` can have.
bool lies_below(const Symbolic& low, const Symbolic& high) {
  const Wide divisor = common_divisor(high, high.constant);
  return low.range().is_within({0, (divisor & -divisor) - 1});
}

// The same number, as an atom with a narrower range than its parts give it.
Symbolic known_within(const Symbolic& value, const Range& range) {
  if (value.range().is_within(range)) return value;
  return Algebra::atom("within", {value, range.least, range.most},
                       [&](Atom& atom) {
                         atom.range = range;
                         atom.term = value.term();
                         atom.rebuild = [](Operands of) { return of[0]; };
                       })
      .value();
}

// Of any operation on the bits of the two.
Range range_of_bits(const Symbolic& a, const Symbolic& b) {
  const Range both = hull(a.range(), b.range());
  const Range wide = signed_range(bits_of(both));
  return {both.least < 0 ? wide.least : 0, wide.most};
}

Symbolic by_count(const Symbolic& count, int bits, const std::function<Symbolic(Wide)>& shifted) {
  const Range range = count.range();
  return by_cases(count, {std::max<Wide>(range.least, 0), std::min<Wide>(range.most, bits - 1)},
                  [&](Wide places) { return shifted(Wide{1} << places); });
}

Symbolic divided_by_any(const Symbolic& a, const Symbolic& b, Op op) {
  const auto by_number = [&](Wide divisor) {
    if (divisor <= 0) return op == Op::kDivide ? Symbolic(0) : a;
    return op == Op::kDivide ? a / divisor : a % divisor;
  };
  if (has_few_values(b.range())) return by_cases(b, b.range(), by_number);
  const auto complete = [&](Atom& atom) {
    const Wide most = std::max<Wide>(a.range().most, 0);
    const Wide least_divisor = std::max<Wide>(b.range().least, 1);
    atom.range = op == Op::kDivide ? range_of_quotient({0, most}, least_divisor)
                                   : Range{0, std::min(most, b.range().most - 1)};
    atom.term = proofs::choose(b.term() > 0 && a.term() >= 0, Term(op, a.term(), b.term()), 0);
    atom.axioms = {implies(a >= 0, atom.value() <= a)};
    atom.is_nonlinear = true;
    atom.rebuild = [op](Operands of) { return divided_by_any(of[0], of[1], op); };
  };
  const Atom& atom = Algebra::atom(op == Op::kDivide ? "ratio" : "modulus", {a, b}, complete);
  return choose(b > 0, atom.value(), by_number(0));
}

}  // namespace

Symbolic operator/(const Symbolic& a, Wide divisor) { return divide(a, divisor).quotient; }
Symbolic operator%(const Symbolic& a, Wide divisor) { return divide(a, divisor).remainder; }

Symbolic by_cases(const Symbolic& value, const Range& range,
                  const std::function<Symbolic(Wide)>& at) {
  if (range.least >= range.most) return at(range.least);
  const Wide middle = rounded_down(range.least + range.most, 2);
  return choose(value <= middle, by_cases(value, {range.least, middle}, at),
                by_cases(value, {middle + 1, range.most}, at));
}

Symbolic product(const Symbolic& a, const Symbolic& b) {
  if (b.is_number()) return a * b.constant;
  if (a.is_number()) return b * a.constant;
  // Strides stay outside.
  for (const auto& [one, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    const Wide divisor = common_divisor(*one, one->constant);
    if (divisor > 1) return product(*one / divisor, *other) * divisor;
  }
  for (const auto& [one, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (!has_few_values(one->range())) continue;
    return by_cases(*one, one->range(),
                    [&, other = other](Wide factor) { return *other * factor; });
  }
  if (key_of({b}) < key_of({a})) return product(b, a);
  return Algebra::atom("product", {a, b},
                       [&](Atom& atom) {
                         atom.range = range_of_product(a.range(), b.range());
                         atom.term = a.term() * b.term();
                         atom.is_nonlinear = true;
                         atom.rebuild = [](Operands of) { return product(of[0], of[1]); };
                       })
      .value();
}

Symbolic high_product(const Symbolic& a, const Symbolic& b, int bits) {
  if (a.is_number() && b.is_number()) return ttir::high_product(a.constant, b.constant, bits);
  return product(a, b) / (Wide{1} << bits);
}

Symbolic quotient(const Symbolic& a, const Symbolic& b) {
  return divided_by_any(a, b, Op::kDivide);
}

Symbolic remainder(const Symbolic& a, const Symbolic& b) {
  return divided_by_any(a, b, Op::kRemainder);
}

Symbolic low_bits(const Symbolic& a, int bits) {
  const Wide modulus = Wide{1} << bits;
  const Range turns = range_of_quotient(a.range(), modulus);
  if (turns.least == turns.most) return a - turns.least * modulus;
  // A choice between two sums is easier for the solver than a division.
  if (bits > 1 && turns.least == -1 && turns.most == 0) {
    return known_within(a + (a < 0).bit() * modulus, {0, modulus - 1});
  }
  return a % modulus;
}

Symbolic bit_and(const Symbolic& a, const Symbolic& b) {
  if (const auto [x, y] = std::pair(a.as_truth(), b.as_truth()); x && y) return (*x && *y).bit();
  if (a.is_number() && b.is_number()) return a.constant & b.constant;
  if (lies_below(a, b) || lies_below(b, a)) return 0;
  Range range = range_of_bits(a, b);
  for (const Range& one : {a.range(), b.range()}) {
    if (one.least >= 0) range = {0, std::min(range.most, one.most)};
  }
  if (b.is_number() && b.constant < 0) return a - masked(a, ~b.constant);
  if (b.is_number()) return masked(a, b.constant);
  if (a.is_number()) return bit_and(b, a);
  const int top = bits_of(range) - 1;
  Symbolic sum = (a < 0 && b < 0).bit() * -(Wide{1} << top);
  for (Wide unit = 1; unit < Wide{1} << top; unit *= 2) {
    sum = sum + (is_set(a / unit) && is_set(b / unit)).bit() * unit;
  }
  return known_within(sum, range);
}

Symbolic bit_or(const Symbolic& a, const Symbolic& b) {
  if (const auto [x, y] = std::pair(a.as_truth(), b.as_truth()); x && y) return (*x || *y).bit();
  return known_within(a + b - bit_and(a, b), range_of_bits(a, b));
}

Symbolic bit_xor(const Symbolic& a, const Symbolic& b) {
  if (const auto [x, y] = std::pair(a.as_truth(), b.as_truth()); x && y) {
    return choose_truth(*x, !*y, *y).bit();
  }
  return known_within(a + b - bit_and(a, b) * 2, range_of_bits(a, b));
}

Symbolic shifted_left(const Symbolic& a, const Symbolic& count, int bits) {
  return by_count(count, bits, [&](Wide unit) { return a * unit; });
}

Symbolic shifted_right(const Symbolic& a, const Symbolic& count, int bits) {
  return by_count(count, bits, [&](Wide unit) { return a / unit; });
}

}  // namespace kvproof::proofs::triton
