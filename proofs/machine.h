// Symbolic stand-ins for int32_t and int64_t. The value is a mathematical integer. Each operation
// adds a goal which says that C++ computes that same value: the result fits its type, a dividend is
// not negative, and a divisor is positive. A comparison branches.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "proofs/lemmas.h"
#include "proofs/proof.h"

namespace kvproof::proofs {

inline constexpr int64_t kLeastInt32 = std::numeric_limits<int32_t>::min();
inline constexpr int64_t kMostInt32 = std::numeric_limits<int32_t>::max();

template <class Concrete>
struct Machine {
  Term term;

  Machine(Concrete number = 0) : term(number) {}
  // The caller knows that it fits.
  explicit Machine(Term value) : term(std::move(value)) {}
  operator Term() const { return term; }

  static Machine fitted(const Term& value, Words how) {
    Proof& proof = Proof::current();
    const int32_t bits = sizeof(Concrete) == 4 ? 32 : proof.wide_bits;
    const int32_t unit = sizeof(Concrete) == 4 || bits == 64 ? 1 : proof.wide_unit;
    const int64_t most = (std::numeric_limits<int64_t>::max() >> (64 - bits)) * unit + (unit - 1);
    if (unit > 1) how.text += " bytes, in elements of " + std::to_string(unit) + ",";
    how.text += " does not fit " + std::to_string(bits) + " bits";
    proof.require(-most - 1 <= value && value <= most, how);
    return Machine(value);
  }

  static Machine divided(Op op, const Term& a, const Term& b) {
    Proof::current().require(a >= 0 && b > 0, {"{} is divided by {}", {a, b}});
    return Machine(Term(op, a, b));
  }

  friend Machine operator+(const Machine& a, const Machine& b) {
    return fitted(a.term + b.term, {"{} + {}", {a, b}});
  }
  friend Machine operator-(const Machine& a, const Machine& b) {
    return fitted(a.term - b.term, {"{} - {}", {a, b}});
  }
  friend Machine operator*(const Machine& a, const Machine& b) {
    if constexpr (sizeof(Concrete) == 8) {  // Mostly of two 32-bit numbers.
      Proof::current().hint(multiples_are_ordered(a, kLeastInt32, b));
      Proof::current().hint(multiples_are_ordered(a, kMostInt32, b));
    }
    return fitted(a.term * b.term, {"{} * {}", {a, b}});
  }
  friend Machine operator/(const Machine& a, const Machine& b) {
    return divided(Op::kDivide, a, b);
  }
  friend Machine operator%(const Machine& a, const Machine& b) {
    return divided(Op::kRemainder, a, b);
  }

  friend Machine operator>>(const Machine& a, int32_t shift) {
    constexpr int32_t kValueBits = std::numeric_limits<Concrete>::digits;
    Proof::current().require(a.term >= 0 && Fact(shift >= 0 && shift <= kValueBits),
                             {"{} is shifted by {}", {a, shift}});
    // A plain 0 ends a loop that shifts until nothing is left.
    return shift >= kValueBits ? Machine(0) : Machine(a.term / (int64_t{1} << shift));
  }

  friend bool operator<(const Machine& a, const Machine& b) {
    return Proof::current().branch(a.term < b.term);
  }
  friend bool operator==(const Machine& a, const Machine& b) {
    return Proof::current().branch(a.term == b.term);
  }
  friend bool operator>(const Machine& a, const Machine& b) { return b < a; }
  friend bool operator<=(const Machine& a, const Machine& b) { return !(b < a); }
  friend bool operator>=(const Machine& a, const Machine& b) { return !(a < b); }
};

using I32 = Machine<int32_t>;
using I64 = Machine<int64_t>;

// As in kernels/integers.h.
inline I64 widen(const I32& value) { return I64(value.term); }
inline I32 narrow(const I64& value) { return I32::fitted(value, {"{}", {value}}); }
inline I32 larger(const I32& a, const I32& b) { return I32(choose(a.term < b.term, b, a)); }

inline I32 wrapping_sum(const I32& a, const I32& b) {
  constexpr int64_t kValues = int64_t{1} << 32;
  const Term sum = a.term + b.term;
  return I32(sum + choose(sum > kMostInt32, -kValues, choose(sum < kLeastInt32, kValues, 0)));
}

inline bool is_power_of_two(const I32& value) {
  Proof::current().require(value.term > 0, {"{} is not positive", {value}});
  Fact is_one = false;
  for (int64_t power = 1; power < kMostInt32; power *= 2) is_one = is_one || value.term == power;
  return Proof::current().branch(is_one);
}

inline I32 without_sign(const I32& value) {
  return I32(choose(Proof::current().settled(value.term < 0), value.term - kLeastInt32, value));
}

inline I64 merged_signs(const I64& a, const I64& b) {
  return I64(choose(a.term < 0 || b.term < 0, -1, 0));
}

// An argument of type int32_t, from `begin` to before `end`.
inline I32 any_int(Proof& proof, const std::string& name, const Term& begin = kLeastInt32,
                   const Term& end = kMostInt32 + 1) {
  I32 value(proof.any(name, begin, end - 1));
  proof.assume(in_range(value, kLeastInt32, kMostInt32 + 1));
  return value;
}

}  // namespace kvproof::proofs
