// Products, quotients and bits of symbolic integers: what ttir/integers.h asks of a type of
// integer. All are exact.
#pragma once

#include <functional>

#include "proofs/triton/symbolic.h"

namespace kvproof::proofs::triton {

// These two round down, and take any dividend. The divisor is positive.
Symbolic operator/(const Symbolic& a, Wide divisor);
Symbolic operator%(const Symbolic& a, Wide divisor);

// `at` of whichever number in `range` the value is. Outside it, that of the nearer end.
Symbolic by_cases(const Symbolic& value, const Range& range,
                  const std::function<Symbolic(Wide)>& at);

Symbolic product(const Symbolic& a, const Symbolic& b);
Symbolic high_product(const Symbolic& a, const Symbolic& b, int bits);
Symbolic quotient(const Symbolic& a, const Symbolic& b);
Symbolic remainder(const Symbolic& a, const Symbolic& b);
Symbolic low_bits(const Symbolic& a, int bits);
Symbolic bit_and(const Symbolic& a, const Symbolic& b);
Symbolic bit_or(const Symbolic& a, const Symbolic& b);
Symbolic bit_xor(const Symbolic& a, const Symbolic& b);
Symbolic shifted_left(const Symbolic& a, const Symbolic& count, int bits);
Symbolic shifted_right(const Symbolic& a, const Symbolic& count, int bits);

// Of a one-bit register.
inline Truth is_set(const Symbolic& ideal) { return low_bits(ideal, 1) == 1; }

}  // namespace kvproof::proofs::triton
