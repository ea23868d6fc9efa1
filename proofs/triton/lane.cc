#include "proofs/triton/lane.h"

namespace kvproof::proofs::triton {
namespace {

using ttir::IntegerOp;

bool is_comparison(IntegerOp op) {
  using enum IntegerOp;
  return (op >= kLessSigned && op <= kAtLeastSigned) || op >= kLessUnsigned;
}

bool is_shift(IntegerOp op) {
  using enum IntegerOp;
  return op == kShiftLeft || op == kShiftRightSigned || op == kShiftRightUnsigned;
}

bool is_extreme(IntegerOp op) {
  using enum IntegerOp;
  return op == kMinSigned || op == kMaxSigned || op == kMinUnsigned || op == kMaxUnsigned;
}

// An address plus or minus a number is an address in the same view.
Symbolic view_of_result(IntegerOp op, const Lane& a, const Lane& b) {
  if (op == IntegerOp::kAdd && a.view.is(ttir::kNone)) return b.view;
  const bool moves = op == IntegerOp::kAdd || op == IntegerOp::kSubtract;
  return moves && b.view.is(ttir::kNone) ? a.view : ttir::kNone;
}

}  // namespace

Lane& Lane::inherit(const Lane& source) {
  wrapped = wrapped || source.wrapped;
  padded = padded || source.padded;
  sunk = sunk || source.sunk;
  return *this;
}

Lane choose_lane(const Truth& condition, const Lane& if_true, const Lane& if_false) {
  Lane lane(choose(condition, if_true.value, if_false.value));
  lane.meant = choose(condition, if_true.meant, if_false.meant);
  lane.view = choose(condition, if_true.view, if_false.view);
  lane.wrapped = choose_truth(condition, if_true.wrapped, if_false.wrapped);
  lane.padded = choose_truth(condition, if_true.padded, if_false.padded);
  lane.sunk = choose_truth(condition, if_true.sunk, if_false.sunk);
  return lane;
}

Lane read_lane(const Lane& lane, ttir::Reading reading, int bits) {
  Lane found = lane;
  found.value = ttir::read_as(reading, lane.value, bits);
  found.wrapped = lane.wrapped || ttir::wraps(reading, lane.value, bits);
  if (found.wrapped.is(false) || bits == 1) {
    found.meant = found.value;
  } else if (reading == ttir::Reading::kUnsigned) {
    found.meant = lane.meant + (lane.meant < 0).bit() * (Wide{1} << bits);
  }
  return found;
}

Lane integer_lane(IntegerOp op, const Lane& a, const Lane& b, int bits) {
  const ttir::Reading reading = ttir::reading_of(op);
  const Lane left = read_lane(a, reading, bits);
  const Lane right = read_lane(b, reading, bits);
  Lane result(ttir::ideal_result(op, a.value, b.value, bits));
  // To count the cells that are not padding is not to take an address from the padding.
  if (is_comparison(op)) return result;
  result.inherit(left).inherit(right);
  result.view = view_of_result(op, a, b);
  if (!result.wrapped.is(false) && op != IntegerOp::kMultiplyHigh) {
    const Symbolic second = is_shift(op) ? smaller(low_bits(b.value, bits), bits - 1) : right.meant;
    result.meant = ttir::ideal_result(op, left.meant, second, 64);
  }
  // Padding that is clamped to a number is still padding.
  if (is_extreme(op) && !a.value.is_number() && !b.value.is_number()) {
    const Truth is_left = result.value == left.value;
    result.padded = choose_truth(is_left, a.padded, b.padded);
    result.sunk = choose_truth(is_left, a.sunk, b.sunk);
  }
  return result;
}

}  // namespace kvproof::proofs::triton
