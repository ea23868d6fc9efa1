// The meaning of Triton's integers: the concrete one is held to C++'s, and the symbolic one to it.
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include "proofs/triton/questions.h"

namespace kvproof::proofs::triton {
namespace {

using ttir::IntegerOp;
using ttir::Reading;

void holds_for_many(int cases, const auto& property) {
  rc::detail::TestListenerAdapter silent;
  const rc::detail::TestResult result = rc::detail::checkProperty(
      rc::detail::toProperty(property), {}, {.maxSuccess = cases}, silent, {});
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << result;
}

int64_t any_between(int64_t least, int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

// Mostly small, or next to a power of two.
int64_t any_number(int bits) {
  const int64_t near = any_between(-2, 2);
  switch (any_between(0, 3)) {
    case 0:
      return any_between(-9, 40);
    case 1:
      return static_cast<int64_t>((uint64_t{1} << any_between(0, std::min(bits, 63))) + near);
    case 2:
      return static_cast<int64_t>(near - (uint64_t{1} << any_between(0, std::min(bits, 63))));
    default:
      return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<int64_t>()) >>
             std::max(62 - bits, 0);
  }
}

template <class Signed>
Signed as_cpp_computes(IntegerOp op, Signed a, Signed b) {
  using Unsigned = std::make_unsigned_t<Signed>;
  const auto x = static_cast<Unsigned>(a);
  const auto y = static_cast<Unsigned>(b);
  using enum IntegerOp;
  switch (op) {
      // clang-format off
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kShiftLeft: return x << y;
    case kAnd: return x & y;
    case kOr: return x | y;
    case kXor: return x ^ y;
    case kAbsolute: return a < 0 ? -x : x;
    case kDivideSigned: return b == -1 ? -x : a / b;
    case kRemainderSigned: return b == -1 ? 0 : a % b;
    case kShiftRightSigned: return a >> b;
    case kMinSigned: return std::min(a, b);
    case kMaxSigned: return std::max(a, b);
    case kLessSigned: return a < b;
    case kAtMostSigned: return a <= b;
    case kGreaterSigned: return a > b;
    case kAtLeastSigned: return a >= b;
    case kDivideUnsigned: return x / y;
    case kRemainderUnsigned: return x % y;
    case kShiftRightUnsigned: return x >> y;
    case kMinUnsigned: return std::min(x, y);
    case kMaxUnsigned: return std::max(x, y);
    case kMultiplyHigh: return static_cast<unsigned __int128>(x) * y >> (8 * sizeof(x));
    case kLessUnsigned: return x < y;
    case kAtMostUnsigned: return x <= y;
    case kGreaterUnsigned: return x > y;
    case kAtLeastUnsigned: return x >= y;
    case kEqual: return a == b;
    case kNotEqual: return a != b;
    case kTruncate: case kExtendSigned: case kExtendUnsigned: break;
      // clang-format on
  }
  return a;
}

template <class Signed>
void expect_what_cpp_computes() {
  constexpr int kBits = 8 * sizeof(Signed);
  const auto op = static_cast<IntegerOp>(any_between(0, ttir::kIntegerOps - 1));
  const Wide a = any_number(kBits);
  const Wide b = any_number(kBits);
  RC_PRE(!ttir::is_undefined(op, b, kBits));
  RC_ASSERT(static_cast<Signed>(ttir::ideal_result(op, a, b, kBits)) ==
            as_cpp_computes(op, static_cast<Signed>(a), static_cast<Signed>(b)));
}

TEST(TritonIntegers, a_concrete_operation_leaves_the_bits_that_cpp_does) {
  holds_for_many(20'000, [] { expect_what_cpp_computes<int32_t>(); });
  holds_for_many(20'000, [] { expect_what_cpp_computes<int64_t>(); });
}

// One number, both ways.
struct Both {
  Wide concrete;
  Symbolic symbolic;
};

class Expressions {
 public:
  explicit Expressions(int bits) : bits_(bits) {}

  // The range and the form decide which shortcuts are taken, so they vary.
  Both leaf() {
    const Wide value = any_number(bits_);
    if (any_between(0, 3) == 0) return {value, value};
    const auto slack = [&] {
      return std::abs(any_number(std::min(bits_, 60))) * any_between(0, 1);
    };
    const Symbolic variable = Algebra::fresh({value - slack(), value + slack()}).value();
    pinned = pinned && variable == value;
    variables.push_back(variable);
    const bool stays_small = bits_ == 64 || any_between(0, 1) == 0;
    const Wide factor = stays_small ? 1 : any_between(-4, 16);
    return {value * factor, variable * factor};
  }

  Both operation(IntegerOp op, const Both& a, const Both& b) {
    const Reading reading = reading_of(op);
    expect(
        {ttir::wraps(reading, a.concrete, bits_), ttir::wraps(reading, a.symbolic, bits_).bit()});
    expect({ttir::is_undefined(op, b.concrete, bits_),
            ttir::is_undefined(op, b.symbolic, bits_).bit()});
    RC_LOG() << "operation " << static_cast<int>(op) << " of " << static_cast<int64_t>(a.concrete)
             << " and " << static_cast<int64_t>(b.concrete) << ", in " << bits_ << " bits\n";
    const Both result = {ttir::ideal_result(op, a.concrete, b.concrete, bits_),
                         ttir::ideal_result(op, a.symbolic, b.symbolic, bits_)};
    expect(result);
    return result;
  }

  // Of operations that keep numbers small enough for one more of any kind.
  Both operand() {
    using enum IntegerOp;
    if (bits_ == 64 || any_between(0, 1) == 0) return leaf();
    const IntegerOp op = *rc::gen::element(kAdd, kSubtract, kDivideSigned, kRemainderSigned, kAnd,
                                           kOr, kMinSigned, kLessSigned, kEqual);
    const Both a = leaf();
    return operation(op, a, leaf());
  }

  Truth pinned = true;
  std::vector<Symbolic> variables;
  std::vector<Both> expected;

 private:
  void expect(const Both& both) { expected.push_back(both); }

  int bits_;
};

TEST(TritonIntegers, a_symbolic_operation_means_what_the_concrete_one_does) {
  const Claim claim;
  const Limits limits{std::chrono::steady_clock::time_point::max()};
  for (int number = 0; number < ttir::kIntegerOps; ++number) {
    const Algebra algebra;
    Cells cells(claim);
    Questions questions(cells, limits);
    holds_for_many(60, [&] {
      Expressions made(*rc::gen::element(1, 8, 16, 32, 32, 64));
      const Both a = made.operand();
      const Both b = made.operand();
      try {
        made.operation(static_cast<IntegerOp>(number), a, b);
      } catch (const ttir::Unsupported&) {
        RC_DISCARD("a factor of over 120 bits");
      }
      Question question = questions.pose(made.pinned, made.variables);
      RC_ASSERT(questions.ask(question, true, kShortQuestion * 30) == Answer::kPossible);
      for (const auto& [concrete, symbolic] : made.expected) {
        RC_ASSERT(questions.value_of(symbolic - concrete) == 0);
        const auto [least, most] = symbolic.range();
        RC_ASSERT((least <= concrete || least == -kUnbounded));
        RC_ASSERT((concrete <= most || most == kUnbounded));
      }
    });
  }
}

}  // namespace
}  // namespace kvproof::proofs::triton
