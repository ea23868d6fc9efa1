#include "proofs/triton/reductions.h"

#include <algorithm>

namespace kvproof::proofs::triton {
namespace {

using ttir::Code;
using ttir::IntegerOp;

// Of those that are spelt out. Lanes that are plain numbers, as masked ones are, cost nothing.
constexpr int64_t kMostLanes = 8192;
constexpr int64_t kMostVaryingLanes = 64;

// The operation that makes a result of the two arguments that belong to it, if one does.
const ttir::Op* combiner_of(const ttir::Kernel& kernel, const ttir::Op& op, size_t place) {
  const ttir::BlockId body = op.regions[0][0];
  const ttir::OpId maker = kernel.values[kernel.last_op(body).operands[place]].op;
  if (maker == ttir::kNone) return nullptr;
  const ttir::Op& combiner = kernel.ops[maker];
  if (combiner.code != Code::kInteger && combiner.code != Code::kSelect) return nullptr;
  const std::vector<ttir::ValueId>& arguments = kernel.blocks[body].arguments;
  const std::vector both = {arguments[place], arguments[place + op.operands.size()]};
  const auto inputs = std::span(combiner.operands).subspan(combiner.code == Code::kSelect ? 1 : 0);
  return std::ranges::is_permutation(inputs, both) ? &combiner : nullptr;
}

bool is_associative(IntegerOp op) {
  using enum IntegerOp;
  constexpr std::array kAll = {kAdd,       kMultiply,  kAnd,         kOr,         kXor,
                               kMinSigned, kMaxSigned, kMinUnsigned, kMaxUnsigned};
  return std::ranges::count(kAll, op) != 0;
}

// The lanes along one axis, in the order in which a scan meets them.
class Row {
 public:
  Row(Scope& scope, ttir::ValueId result, Index index)
      : scope_(scope),
        value_(scope.world.kernel.values[result]),
        op_(scope.world.kernel.ops[value_.op]),
        source_(op_.operands[value_.place]),
        axis_(op_.number("axis")),
        lanes_(scope.world.kernel.type(source_).shape[axis_]),
        index_(std::move(index)),
        what_("the result of " + op_words(op_)) {
    if (op_.code == Code::kReduce) index_.insert(index_.begin() + axis_, lanes_ - 1);
    is_reversed_ = op_.has("reverse") && op_.number("reverse") != 0;
    if (is_reversed_) index_[axis_] = lanes_ - 1 - index_[axis_];
  }

  Lane combined() {
    const ttir::Op* combiner = combiner_of(scope_.world.kernel, op_, value_.place);
    if (combiner != nullptr && combiner->code == Code::kSelect) return any_of_them(what_);
    if (combiner == nullptr || !is_associative(combiner->integer_op)) return unknown();
    if (const std::optional<Lane> exact = spelt_out(combiner->integer_op)) return *exact;
    switch (combiner->integer_op) {
      case IntegerOp::kAdd:
        return sum();
      case IntegerOp::kMinSigned:
      case IntegerOp::kMaxSigned:
        return extreme(combiner->integer_op == IntegerOp::kMaxSigned);
      default:
        return unknown();
    }
  }

 private:
  Lane element(const Symbolic& at) const {
    Index index = index_;
    index[axis_] = is_reversed_ ? lanes_ - 1 - at : at;
    return scope_.lane(source_, index);
  }

  const Symbolic& last() const { return index_[axis_]; }
  int bits() const { return value_.type.scalar.bits; }

  Lane any_of_them(const std::string& approximation) const {
    Atom& pick = scope_.fresh({0, lanes_ - 1}, approximation);
    pick.axioms.push_back(pick.value() <= larger(last(), 0));
    return element(pick.value());
  }

  Lane with_history_of_any(Lane lane) const {
    const Lane any = any_of_them(what_);
    lane.wrapped = scope_.perhaps(any.wrapped, what_);
    lane.padded = scope_.perhaps(any.padded, what_);
    return lane;
  }

  Lane unknown() const { return with_history_of_any(scope_.unknown(value_.type, what_)); }

  std::optional<Lane> spelt_out(IntegerOp op) const {
    if (lanes_ > kMostLanes || is_approximate(any_of_them("").value)) return {};
    std::vector<Lane> totals;
    std::vector<int64_t> firsts;  // The lane from which each total holds.
    for (int64_t at = 0; at < lanes_ && at <= std::max<Wide>(last().range().most, 0); ++at) {
      const Lane one = element(at);
      const Lane total = at == 0 ? one : integer_lane(op, totals.back(), one, bits());
      if (at > 0 && key_of(total.roots()) == key_of(totals.back().roots())) continue;
      if (at > 0 && op_.code == Code::kReduce && one.value.is_number()) {
        totals.back() = total;
        continue;
      }
      if (std::ssize(totals) > kMostVaryingLanes) return {};
      totals.push_back(total);
      firsts.push_back(at);
    }
    Lane chosen = totals[0];
    for (size_t at = 1; at < totals.size(); ++at) {
      chosen = choose_lane(last() >= firsts[at], totals[at], chosen);
    }
    return chosen;
  }

  Lane extreme(bool is_max) const {
    Lane found = read_lane(any_of_them(what_), ttir::Reading::kSigned, bits());
    Atom& result = scope_.fresh(found.value.range(), what_);
    result.axioms = {result.value() == found.value};
    result.lanes = lanes_;
    result.at_lane = [row = *this, is_max, value = result.value()](const Symbolic& at) {
      const Symbolic one = read_lane(row.element(at), ttir::Reading::kSigned, row.bits()).value;
      return implies(at <= row.last(), is_max ? one <= value : one >= value);
    };
    found.value = found.meant = result.value();
    found.wrapped = scope_.perhaps(found.wrapped, what_);
    return found;
  }

  Lane sum() const {
    const Range each = any_of_them(what_).value.range();
    if (!each.is_within(signed_range(66))) return unknown();
    const Symbolic own = element(last()).value;
    Atom& total = scope_.fresh(range_of_product(each, {1, lanes_}), what_);
    const Symbolic before = total.value() - own;
    const Truth exists = is_in(last(), {0, lanes_ - 1});
    total.axioms = {implies(exists, before >= last() * each.least && before <= last() * each.most)};
    if (each.least >= 0) {
      total.lanes = lanes_;
      total.at_lane = [row = *this, value = total.value()](const Symbolic& at) {
        return implies(at <= row.last(), row.element(at).value <= value);
      };
    }
    if (op_.code == Code::kScan) relate_to_other_lanes(total, own, each);
    return with_history_of_any(total.value());
  }

  void relate_to_other_lanes(Atom& total, const Symbolic& own, const Range& each) const {
    const Scope::ScannedLane mine = {index_, own, total.value()};
    const auto order = [&](const Scope::ScannedLane& a, const Scope::ScannedLane& b) {
      Index row = a.index;
      row[axis_] = b.index[axis_];
      const Symbolic between = b.index[axis_] - a.index[axis_] - 1;
      const Symbolic rise = b.total - a.total - b.element;
      const Truth applies =
          are_equal(row, b.index) && a.index[axis_] >= 0 && b.index[axis_] < lanes_;
      total.axioms.push_back(implies(applies && between == -1, a.total == b.total));
      total.axioms.push_back(implies(applies && between >= 0,
                                     rise >= between * each.least && rise <= between * each.most));
    };
    std::vector<Scope::ScannedLane>& others = scope_.scanned[op_.results[value_.place]];
    for (const Scope::ScannedLane& other : others) {
      order(mine, other);
      order(other, mine);
    }
    others.push_back(mine);
  }

  Scope& scope_;
  const ttir::Value& value_;
  const ttir::Op& op_;
  ttir::ValueId source_;
  int64_t axis_;
  int64_t lanes_;
  Index index_;
  std::string what_;
  bool is_reversed_ = false;
};

}  // namespace

Lane combined(Scope& scope, ttir::ValueId result, const Index& index) {
  return Row(scope, result, index).combined();
}

Lane gathered(Scope& scope, const ttir::Op& op, const Index& index) {
  const ttir::Kernel& kernel = scope.world.kernel;
  const int64_t axis = op.number("axis");
  const Lane place = read_lane(scope.lane(op.operands[1], index), ttir::Reading::kSigned,
                               kernel.type(op.operands[1]).scalar.bits);
  const Range lanes = {0, kernel.type(op.operands[0]).shape[axis] - 1};
  Index source = index;
  source[axis] = larger(smaller(place.value, lanes.most), 0);
  const Lane found = scope.lane(op.operands[0], source);
  const Truth exists = is_in(place.value, lanes);
  if (exists.is(true)) return found;
  const std::string what = "a lane that " + op_words(op) + " does not have";
  return choose_lane(exists, found, scope.unknown(kernel.type(op.results[0]), what));
}

}  // namespace kvproof::proofs::triton
