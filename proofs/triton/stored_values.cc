#include "proofs/triton/stored_values.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "proofs/triton/shapes.h"
#include "proofs/triton/sources.h"

namespace kvproof::proofs::triton {
namespace {

using ttir::Code;
using ttir::ValueId;

bool is_lane_by_lane(const ttir::Op& op) {
  return op.name.starts_with("arith.") || op.name.starts_with("math.") ||
         op.name.starts_with("tt.precise_") || op.name == "tt.fp_to_fp" || op.name == "tt.clampf" ||
         op.code == Code::kBitcast || op.code == Code::kAddPointer ||
         (op.name == "tt.extern_elementwise" && op.number("pure") != 0);
}

// Its result needs other lanes than its own, so Triton makes their threads meet.
bool gathers_lanes(const ttir::Op& op) {
  return op.code == Code::kReduce || op.code == Code::kScan || op.code == Code::kGather ||
         op.name.starts_with("tt.dot") || op.name == "tt.histogram";
}

// Gives each lane a number that is equal wherever the lane is computed alike from equal inputs.
class Fingerprints {
 public:
  explicit Fingerprints(Scope& scope) : scope_(scope), kernel_(scope.world.kernel) {}

  Symbolic of(ValueId id, const Index& any_index) {
    const Index index = kernel_.type(id).shape.empty() ? Index() : any_index;
    const std::pair key(id, key_of(index));
    if (!known_.contains(key)) {
      const World::Descent descent(scope_.world);
      const std::optional<Lane> lane = exact(id, index);
      known_[key] = lane && !kernel_.type(id).is_pointer
                        ? low_bits(lane->value, kernel_.type(id).scalar.bits)
                        : by_structure(id, index);
    }
    return known_[key];
  }

 private:
  std::optional<Lane> exact(ValueId id, const Index& index) {
    const ttir::Type& type = kernel_.type(id);
    if (!type.is_integer() && !type.is_pointer) return {};
    const Lane lane = scope_.lane(id, index);
    return is_approximate(lane.value) ? std::nullopt : std::optional(lane);
  }

  Symbolic by_structure(ValueId id, const Index& index) {
    const ttir::Value& value = kernel_.values[id];
    if (value.op == ttir::kNone) return of_whole(id, index);
    const ttir::Op& op = kernel_.ops[value.op];
    if (const auto source = source_index(kernel_, id, index)) return of(op.operands[0], *source);
    const ttir::Scalar scalar = value.type.scalar;
    std::string name =
        absl::StrCat(op.name, ".", static_cast<int>(scalar.format), ".", scalar.bits);
    if (op.code == Code::kConstant && op.literals().size() == 1) {
      return Algebra::function(absl::StrCat(name, ".", op.literals()[0]), {}).value();
    }
    if (op.code == Code::kLoad) {
      const Lane from = scope_.lane(op.operands[0], index);
      const Symbolic loaded = Algebra::function(name, {from.view, from.value}).value();
      if (op.operands.size() == 1) return loaded;
      return choose(scope_.truth(op.operands[1], index), loaded,
                    op.operands.size() > 2 ? of(op.operands[2], index) : 0);
    }
    if (op.code == Code::kConstant || !is_lane_by_lane(op)) return of_whole(id, index);
    Index operands;
    for (const ValueId operand : op.operands) {
      const ttir::Scalar from = kernel_.type(operand).scalar;
      absl::StrAppend(&name, ".", static_cast<int>(from.format), ".", from.bits);
      operands.push_back(of(operand, index));
    }
    absl::StrAppend(&name, absl::StrJoin(op.attributes, ".", absl::PairFormatter("=")));
    return Algebra::function(name, operands).value();
  }

  // Whether it is not inside a loop or reduction that has ended where `user` is made.
  bool is_in_reach(ValueId id, ValueId user) const {
    for (ttir::OpId op = kernel_.blocks[kernel_.values[id].block].parent; op != ttir::kNone;
         op = kernel_.blocks[kernel_.ops[op].block].parent) {
      const bool is_around_user = kernel_.is_inside(kernel_.values[user].block, op);
      if (kernel_.ops[op].code != Code::kIf && !is_around_user) return false;
    }
    return true;
  }

  // A single integer or pointer that stands for all that it is made from. What a loop carries also
  // depends on earlier trips, for which no value inside that loop stands.
  std::optional<Lane> input(ValueId id, ValueId root, const std::set<ttir::OpId>& carrying) {
    const ttir::Value& value = kernel_.values[id];
    const auto is_around = [&](ttir::OpId loop) { return kernel_.is_inside(value.block, loop); };
    const bool is_input = value.type.shape.empty() && is_in_reach(id, root) &&
                          std::ranges::none_of(carrying, is_around);
    return is_input ? exact(id, {}) : std::nullopt;
  }

  // The loops around a value whose earlier trips it depends on.
  std::set<ttir::OpId> carrying_loops(ValueId root) {
    std::set<ttir::OpId> loops;
    size_t known = 0;
    do {
      known = loops.size();
      visit_sources(kernel_, root, [&](ValueId id) {
        if (input(id, root, loops)) return true;
        const ttir::OpId maker = maker_of(kernel_, id);
        const bool is_carried = kernel_.values[id].op == ttir::kNone && maker != ttir::kNone;
        if (is_carried && is_in_reach(id, root)) loops.insert(maker);
        return false;
      });
    } while (loops.size() != known);
    return loops;
  }

  // As a function of the lane, and of the single integers and pointers that it is made from.
  Symbolic of_whole(ValueId root, Index inputs) {
    std::string name = "whole";
    const std::set<ttir::OpId> carrying = carrying_loops(root);
    const auto add = [&](const Index& more) {
      inputs.insert(inputs.end(), more.begin(), more.end());
    };
    if (!carrying.empty()) add(scope_.trips);
    visit_sources(kernel_, root, [&](ValueId id) {
      const ttir::Value& value = kernel_.values[id];
      absl::StrAppend(&name, id == root ? absl::StrCat(".", id) : "");
      if (const std::optional<Lane> lane = input(id, root, carrying)) {
        absl::StrAppend(&name, ".", id);
        add({lane->view, lane->value});
        return true;
      }
      const ttir::OpId maker = maker_of(kernel_, id);
      if (maker == ttir::kNone) {
        if (value.block != kernel_.body.front()) add(scope_.program);
        return true;
      }
      const ttir::Op& op = kernel_.ops[maker];
      if (op.code == Code::kProgramId) add({scope_.program.at(op.number("axis"))});
      const bool is_impure = op.writes() || op.name == "tt.elementwise_inline_asm";
      if (is_impure) add({scope_.fresh({}, "").value()});
      return false;
    });
    return Algebra::function(name, inputs).value();
  }

  Scope& scope_;
  const ttir::Kernel& kernel_;
  std::map<std::pair<ValueId, Key>, Symbolic> known_;
};

class Waiting {
 public:
  explicit Waiting(const Access& load) : load_(load), kernel_(load.scope->world.kernel) {}

  Truth of(ValueId id, const Index& any_index) {
    const Index index = kernel_.type(id).shape.empty() ? Index() : any_index;
    const std::pair key(id, key_of(index));
    const World::Descent descent(load_.scope->world);
    if (!known_.contains(key)) known_.emplace(key, traced(id, index));
    return known_.at(key);
  }

  Truth of_any(const std::vector<ValueId>& values, const Index& index) {
    Truth any = false;
    for (const ValueId value : values) any = any || of(value, index);
    return any;
  }

 private:
  Truth traced(ValueId id, const Index& index) {
    const ttir::Value& value = kernel_.values[id];
    if (value.op == ttir::kNone) return false;
    if (value.op == load_.id) return are_equal(index, load_.lane);
    const ttir::Op& op = kernel_.ops[value.op];
    if (const auto source = source_index(kernel_, id, index)) return of(op.operands[0], *source);
    if (is_lane_by_lane(op) || op.code == Code::kLoad) return of_any(op.operands, index);
    if (op.code == Code::kJoin) return of_any(op.operands, Index(index.begin(), index.end() - 1));
    if (op.code == Code::kIf) {
      return of_any({kernel_.last_op(op.regions[0][0]).operands[value.place],
                     kernel_.last_op(op.regions[1][0]).operands[value.place]},
                    index);
    }
    if (load_.lane.empty()) return is_made_from(kernel_, id, load_.id);
    bool has_gathered = false;
    visit_sources(kernel_, id, [&](ValueId source) {
      const ttir::OpId maker = kernel_.values[source].op;
      if (maker == ttir::kNone || !gathers_lanes(kernel_.ops[maker])) return has_gathered;
      has_gathered = has_gathered || is_made_from(kernel_, source, load_.id);
      return true;
    });
    return has_gathered;
  }

  const Access& load_;
  const ttir::Kernel& kernel_;
  std::map<std::pair<ValueId, Key>, Truth> known_;
};

}  // namespace

Truth store_the_same(const Access& a, const Access& b) {
  const ttir::Kernel& kernel = a.scope->world.kernel;
  if (a.op->code != Code::kStore || b.op->code != Code::kStore ||
      kernel.type(a.op->operands[1]).scalar != kernel.type(b.op->operands[1]).scalar) {
    return false;
  }
  return Fingerprints(*a.scope).of(a.op->operands[1], a.lane) ==
         Fingerprints(*b.scope).of(b.op->operands[1], b.lane);
}

Truth waits_for(const Access& store, const Access& load) {
  return Waiting(load).of_any(store.op->operands, store.lane);
}

}  // namespace kvproof::proofs::triton
