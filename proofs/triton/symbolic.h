// The integers in which a kernel's addresses are worked out. Each is a sum of multiples of atoms,
// and knows its range. That form is canonical and survives division by a stride, so most of an
// address is taken apart before the solver sees it, and most overflows are ruled out by ranges.
#pragma once

#include <concepts>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proofs/term.h"
#include "ttir/integers.h"

namespace kvproof::proofs::triton {

using ttir::Wide;

inline constexpr Wide kUnbounded = Wide{1} << 120;

// Inclusive.
struct Range {
  Wide least = -kUnbounded;
  Wide most = kUnbounded;

  bool is_within(const Range& other) const { return least >= other.least && most <= other.most; }
};

Range hull(const Range& a, const Range& b);
Range range_of_product(const Range& a, const Range& b);
inline Range signed_range(int bits) {
  return {-(Wide{1} << (bits - 1)), (Wide{1} << (bits - 1)) - 1};
}

struct Atom;
struct Symbolic;

struct Truth {
  const Atom* atom = nullptr;  // Without one it is false, or true if it is negated.
  bool is_negated = false;

  Truth(std::same_as<bool> auto truth) : is_negated(truth) {}
  Truth(const Atom* condition, bool negated) : atom(condition), is_negated(negated) {}

  bool is(bool truth) const { return atom == nullptr && is_negated == truth; }
  Fact fact() const;
  Symbolic bit() const;
};

using Key = std::vector<Wide>;
using Operands = const std::vector<Symbolic>&;

struct Symbolic {
  struct Part {
    const Atom* atom;
    Wide factor;
  };

  std::vector<Part> parts;  // By the atoms' numbers. No factor is zero.
  Wide constant = 0;

  Symbolic(Wide number = 0) : constant(number) {}

  bool is_number() const { return parts.empty(); }
  bool is(Wide number) const { return is_number() && constant == number; }
  Range range() const;
  Term term() const;
  // If it is a truth's `bit`, or the number 0 or 1.
  std::optional<Truth> as_truth() const;
};

// Equal for two lists exactly if they are written alike.
Key key_of(const std::vector<Symbolic>& values);
inline bool alike(const Symbolic& a, const Symbolic& b) { return key_of({a}) == key_of({b}); }

enum class Role : uint8_t {
  kDerived,  // Its term defines it.
  kProgram,
  kTrip,
  kLane,
  kCell,
  kUndefined,  // A GPU gives any value, and the executor zero.
  kUnknown,
};

// The names of the atoms that others look into.
inline constexpr char kAtMostZero[] = "at most zero";
inline constexpr char kBoth[] = "both";
inline constexpr char kQuotient[] = "quotient";

struct Atom {
  size_t number = 0;
  std::string name;
  std::vector<Symbolic> operands;
  Role role = Role::kDerived;
  Range range;
  Term term;
  std::optional<Fact> fact;  // Of a condition, whose term is 0 or 1.
  bool is_nonlinear = false;
  // Of one that is derived: the same operation on other operands.
  std::function<Symbolic(Operands)> rebuild;
  // What holds of it in every run.
  std::vector<Truth> axioms;
  // One more axiom, for any lane of an axis of that length.
  int64_t lanes = 0;
  std::function<Truth(const Symbolic& lane)> at_lane;
  std::string approximation;  // What it stands for, if it may take values that no run gives it.

  Symbolic value() const;
};

// Owns the atoms of this thread while it lives.
class Algebra {
 public:
  Algebra();
  ~Algebra();
  Algebra(const Algebra&) = delete;
  Algebra& operator=(const Algebra&) = delete;

  // The one atom of this name and these operands. If it is new, `complete` fills it in.
  static Atom& atom(const std::string& name, std::vector<Symbolic> operands,
                    const std::function<void(Atom&)>& complete);
  // The same name gives the same variable, and must come with the same range.
  static Symbolic variable(const std::string& name, const Range& range, Role role);
  static Atom& fresh(const Range& range, std::string approximation = "",
                     Role role = Role::kUnknown);
  static Atom& function(const std::string& name, std::vector<Symbolic> arguments,
                        const Range& range = {});
  // The number that the next atom gets.
  static size_t age();

 private:
  std::deque<Atom> atoms_;
  std::map<std::pair<std::string, Key>, Atom*> known_;
  Algebra* outer_;
};

// Visits each atom on which the roots depend, also through axioms, once for each `seen`.
void visit_atoms(const std::vector<Symbolic>& roots, std::vector<bool>& seen,
                 const std::function<void(const Atom&)>& visit);
bool depends_on(const std::vector<Symbolic>& roots, const std::function<bool(const Atom&)>& test);
// Whether it may take a value that the executor would not give it, undefined ones aside.
bool is_approximate(const Symbolic& value);

Truth operator!(const Truth& a);
Truth operator&&(const Truth& a, const Truth& b);
inline Truth operator||(const Truth& a, const Truth& b) { return !(!a && !b); }
inline Truth implies(const Truth& a, const Truth& b) { return !a || b; }
Truth choose_truth(const Truth& condition, const Truth& if_true, const Truth& if_false);

Symbolic operator+(const Symbolic& a, const Symbolic& b);
Symbolic operator*(const Symbolic& a, Wide factor);
inline Symbolic operator-(const Symbolic& a, const Symbolic& b) { return a + b * -1; }
Truth operator<=(const Symbolic& a, const Symbolic& b);
Truth operator==(const Symbolic& a, const Symbolic& b);
inline Truth operator>=(const Symbolic& a, const Symbolic& b) { return b <= a; }
inline Truth operator<(const Symbolic& a, const Symbolic& b) { return !(b <= a); }
inline Truth operator>(const Symbolic& a, const Symbolic& b) { return !(a <= b); }
inline Truth operator!=(const Symbolic& a, const Symbolic& b) { return !(a == b); }
Truth is_in(const Symbolic& value, const Range& range);
Truth are_equal(const std::vector<Symbolic>& a, const std::vector<Symbolic>& b);

Symbolic choose(const Truth& condition, const Symbolic& if_true, const Symbolic& if_false);
Symbolic smaller(const Symbolic& a, const Symbolic& b);
inline Symbolic larger(const Symbolic& a, const Symbolic& b) {
  return smaller(a * -1, b * -1) * -1;
}

// Of the factors, and of `with`.
Wide common_divisor(const Symbolic& a, Wide with = 0);
// The divisor is positive.
Wide rounded_down(Wide a, Wide divisor);
Term term_of(Wide number);

}  // namespace kvproof::proofs::triton
