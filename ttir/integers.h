// What Triton's integer operations mean, for concrete integers and for symbolic ones.
//
// A value is kept as the *ideal* integer, the one that its author meant. The register holds only
// its low bits. Adding and multiplying need no more than those, so an overflow is harmless until an
// operation reads the whole register, and finds another number than the ideal one. That is a
// *wrap*.
#pragma once

#include <cstdint>

namespace kvproof::ttir {

enum class IntegerOp : uint8_t {
  // These need only the low bits.
  kAdd,
  kSubtract,
  kMultiply,
  kShiftLeft,
  kTruncate,
  kAnd,
  kOr,
  kXor,
  // These read their operands as signed.
  kExtendSigned,
  kAbsolute,
  kDivideSigned,
  kRemainderSigned,
  kShiftRightSigned,
  kMinSigned,
  kMaxSigned,
  kLessSigned,
  kAtMostSigned,
  kGreaterSigned,
  kAtLeastSigned,
  // And these as unsigned.
  kExtendUnsigned,
  kDivideUnsigned,
  kRemainderUnsigned,
  kShiftRightUnsigned,
  kMinUnsigned,
  kMaxUnsigned,
  kMultiplyHigh,
  kLessUnsigned,
  kAtMostUnsigned,
  kGreaterUnsigned,
  kAtLeastUnsigned,
  kEqual,
  kNotEqual,
};

inline constexpr int kIntegerOps = static_cast<int>(IntegerOp::kNotEqual) + 1;

enum class Reading : uint8_t { kLowBits, kSigned, kUnsigned };

constexpr Reading reading_of(IntegerOp op) {
  return op < IntegerOp::kExtendSigned     ? Reading::kLowBits
         : op < IntegerOp::kExtendUnsigned ? Reading::kSigned
                                           : Reading::kUnsigned;
}

// It holds any 64-bit register, as signed or unsigned. Other types of integer bring their own
// versions of the functions below.
using Wide = __int128;

constexpr Wide choose(bool condition, Wide if_true, Wide if_false) {
  return condition ? if_true : if_false;
}
// The dividend is not negative. A divisor of zero gives zero.
constexpr Wide quotient(Wide a, Wide b) {
  if (b == 0) return 0;
  return (a | b) >> 64 == 0 ? Wide{static_cast<uint64_t>(a) / static_cast<uint64_t>(b)} : a / b;
}
constexpr Wide remainder(Wide a, Wide b) { return a - quotient(a, b) * b; }
constexpr Wide smaller(Wide a, Wide b) { return a < b ? a : b; }
constexpr Wide larger(Wide a, Wide b) { return a < b ? b : a; }
// Modulo 2^128, which keeps the low bits.
constexpr Wide product(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<unsigned __int128>(a) * static_cast<unsigned __int128>(b));
}
constexpr Wide high_product(Wide a, Wide b, int bits) {
  return static_cast<Wide>(static_cast<unsigned __int128>(product(a, b)) >> bits);
}
constexpr Wide low_bits(Wide a, int bits) { return a & ((Wide{1} << bits) - 1); }
constexpr Wide bit_and(Wide a, Wide b) { return a & b; }
constexpr Wide bit_or(Wide a, Wide b) { return a | b; }
constexpr Wide bit_xor(Wide a, Wide b) { return a ^ b; }
// `count` is from 0 to `bits`, less one.
constexpr Wide shifted_left(Wide a, Wide count, int /*bits*/) {
  return product(a, Wide{1} << count);
}
constexpr Wide shifted_right(Wide a, Wide count, int /*bits*/) { return a >> count; }

// What an operation finds in a register of `bits` bits whose ideal value is `ideal`.
template <class Int>
constexpr Int read_as(Reading reading, const Int& ideal, int bits) {
  if (reading == Reading::kLowBits) return ideal;
  if (reading == Reading::kUnsigned) return low_bits(ideal, bits);
  const Int half(Wide{1} << (bits - 1));
  return low_bits(ideal + half, bits) - half;
}

// Whether that is a wrap. The IR does not say which registers are unsigned, so a small negative
// number may be read as a large one. A truth value does not wrap.
template <class Int>
constexpr auto wraps(Reading reading, const Int& ideal, int bits) {
  const Wide half = Wide{1} << (bits - 1);
  const bool can_wrap = reading != Reading::kLowBits && bits > 1;
  return can_wrap &&
         (ideal < Int(-half) || ideal >= Int(reading == Reading::kSigned ? half : 2 * half));
}

// A GPU may give any result for a division by zero, or for a shift by the register's width or more.
// `b` is the second operand's ideal value.
template <class Int>
constexpr auto is_undefined(IntegerOp op, const Int& b, int bits) {
  using enum IntegerOp;
  const bool divides = op == kDivideSigned || op == kRemainderSigned || op == kDivideUnsigned ||
                       op == kRemainderUnsigned;
  const bool shifts = op == kShiftLeft || op == kShiftRightSigned || op == kShiftRightUnsigned;
  const Int found = low_bits(b, bits);
  return (divides && found == Int(0)) || (shifts && found >= Int(bits));
}

// Of ideal operands of `bits` bits. An operation with one operand ignores `right`. A comparison
// gives 0 or 1.
template <class Int>
constexpr Int ideal_result(IntegerOp op, const Int& left, const Int& right, int bits) {
  const Int a = read_as(reading_of(op), left, bits);
  const Int b = read_as(reading_of(op), right, bits);
  const Int zero(0);
  const auto truth = [&](const auto& condition) { return choose(condition, Int(1), zero); };
  const auto magnitude = [&](const Int& x) { return choose(x < zero, zero - x, x); };
  const auto with_sign_of = [&](const Int& x, const Int& y) {
    return choose(x < zero, zero - y, y);
  };
  const auto count = [&] {
    const Int found = low_bits(right, bits);
    return choose(found < Int(bits), found, Int(bits - 1));
  };
  const auto towards_zero = [&] {
    return with_sign_of(a, with_sign_of(b, quotient(magnitude(a), magnitude(b))));
  };
  using enum IntegerOp;
  switch (op) {
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return product(a, b);
    case kShiftLeft:
      return shifted_left(a, count(), bits);
    case kAnd:
      return bit_and(a, b);
    case kOr:
      return bit_or(a, b);
    case kXor:
      return bit_xor(a, b);
    case kAbsolute:
      return magnitude(a);
    case kDivideSigned:
    case kDivideUnsigned:
      return towards_zero();
    case kRemainderSigned:
    case kRemainderUnsigned:
      return with_sign_of(a, remainder(magnitude(a), magnitude(b)));
    case kShiftRightSigned:
    case kShiftRightUnsigned:
      return shifted_right(a, count(), bits);
    case kMinSigned:
    case kMinUnsigned:
      return smaller(a, b);
    case kMaxSigned:
    case kMaxUnsigned:
      return larger(a, b);
    case kMultiplyHigh:
      return high_product(a, b, bits);
    case kLessSigned:
    case kLessUnsigned:
      return truth(a < b);
    case kAtMostSigned:
    case kAtMostUnsigned:
      return truth(a <= b);
    case kGreaterSigned:
    case kGreaterUnsigned:
      return truth(a > b);
    case kAtLeastSigned:
    case kAtLeastUnsigned:
      return truth(a >= b);
    case kEqual:
      return truth(a == b);
    case kNotEqual:
      return truth(a != b);
    case kTruncate:
    case kExtendSigned:
    case kExtendUnsigned:
      break;
  }
  return a;
}

// A pointer's new offset, when `elements`, of `bits` bits, is added to it.
template <class Int>
constexpr Int advanced(const Int& offset_bytes, const Int& elements, int bits,
                       int64_t element_bytes) {
  return offset_bytes + product(read_as(Reading::kSigned, elements, bits), Int(element_bytes));
}

}  // namespace kvproof::ttir
