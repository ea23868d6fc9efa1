#include "proofs/triton/sources.h"

#include <algorithm>
#include <set>

namespace kvproof::proofs::triton {

using ttir::ValueId;

ttir::OpId maker_of(const ttir::Kernel& kernel, ValueId id) {
  const ttir::Value& value = kernel.values[id];
  return value.op != ttir::kNone ? value.op : kernel.blocks[value.block].parent;
}

void visit_sources(const ttir::Kernel& kernel, ValueId root,
                   const std::function<bool(ValueId)>& visit) {
  std::vector<ValueId> waiting = {root};
  std::set<ValueId> seen = {root};
  const auto meet = [&](const std::vector<ValueId>& values) {
    std::ranges::copy_if(values, std::back_inserter(waiting),
                         [&](ValueId value) { return seen.insert(value).second; });
  };
  while (!waiting.empty()) {
    const ValueId value = waiting.back();
    waiting.pop_back();
    const ttir::OpId maker = maker_of(kernel, value);
    if (visit(value) || maker == ttir::kNone) continue;
    meet(kernel.ops[maker].operands);
    for (const std::vector<ttir::BlockId>& region : kernel.ops[maker].regions) {
      for (const ttir::BlockId block : region) meet(kernel.last_op(block).operands);
    }
  }
}

bool is_made_from(const ttir::Kernel& kernel, ValueId root, ttir::OpId source) {
  bool is_found = false;
  visit_sources(kernel, root,
                [&](ValueId id) { return is_found = is_found || kernel.values[id].op == source; });
  return is_found;
}

bool is_test_of(const ttir::Kernel& kernel, ValueId condition, ValueId value) {
  bool is_tested = false;
  visit_sources(kernel, value, [&](ValueId id) {
    const ttir::Value& source = kernel.values[id];
    // What a jump passes on is not traced.
    const bool is_passed = maker_of(kernel, id) == ttir::kNone && source.block != kernel.body[0];
    const bool is_load =
        source.op != ttir::kNone && kernel.ops[source.op].code == ttir::Code::kLoad;
    is_tested = is_tested || is_passed || (is_load && is_made_from(kernel, condition, source.op));
    return is_tested || is_load;
  });
  return is_tested;
}

}  // namespace kvproof::proofs::triton
