#include "proofs/triton/lane_order.h"

#include <algorithm>

#include "proofs/triton/stored_values.h"

namespace kvproof::proofs::triton {
namespace {

using ttir::OpId;

// Outermost first.
std::vector<OpId> loops_around_both(const ttir::Kernel& kernel, const Access& a, const Access& b) {
  std::vector<OpId> loops;
  for (OpId loop = loop_around(kernel, a.op->block); loop != ttir::kNone;
       loop = loop_around(kernel, kernel.ops[loop].block)) {
    if (kernel.is_inside(b.op->block, loop)) loops.insert(loops.begin(), loop);
  }
  return loops;
}

// If both run, on the same trips.
bool precedes(const ttir::Kernel& kernel, OpId a, OpId b) {
  const auto outermost = [&](OpId op) {
    ttir::BlockId block = kernel.ops[op].block;
    while (kernel.blocks[block].parent != ttir::kNone) {
      block = kernel.ops[kernel.blocks[block].parent].block;
    }
    return block;
  };
  return outermost(a) == outermost(b) ? a < b : kernel.can_jump(outermost(a), outermost(b));
}

// Whether the barrier runs whenever the access does.
bool accompanies(const ttir::Kernel& kernel, const ttir::Op& barrier, const Access& access) {
  ttir::BlockId block = access.op->block;
  while (block != barrier.block && kernel.blocks[block].parent != ttir::kNone) {
    block = kernel.ops[kernel.blocks[block].parent].block;
  }
  return block == barrier.block;
}

// On one trip of the loops around both, or else from one trip of `loop` to a later one.
bool has_barrier_between(const Access& a, const Access& b, OpId loop) {
  const ttir::Kernel& kernel = a.scope->world.kernel;
  for (OpId id = 0; id < std::ssize(kernel.ops); ++id) {
    const ttir::Op& op = kernel.ops[id];
    if (op.code != ttir::Code::kBarrier) continue;
    const bool is_after_a = precedes(kernel, a.id, id);
    const bool is_before_b = precedes(kernel, id, b.id);
    const bool ends_a = is_after_a && accompanies(kernel, op, a);
    const bool begins_b = is_before_b && accompanies(kernel, op, b);
    if (loop == ttir::kNone ? (ends_a && is_before_b) || (begins_b && is_after_a)
                            : (ends_a || begins_b) && kernel.is_inside(op.block, loop)) {
      return true;
    }
  }
  return false;
}

// `counts` is asked of each way to come first: on an earlier trip of a loop, or none for the text.
Truth comes_first(const Access& a, const Access& b, const std::function<Truth(OpId)>& counts) {
  const std::vector<OpId> loops = loops_around_both(a.scope->world.kernel, a, b);
  Truth is_first = false;
  Truth same_trips = true;
  for (size_t depth = 0; depth < loops.size(); ++depth) {
    const Symbolic& one = a.scope->trips[depth];
    const Symbolic& other = b.scope->trips[depth];
    is_first = is_first || (same_trips && one < other && counts(loops[depth]));
    same_trips = same_trips && one == other;
  }
  if (!precedes(a.scope->world.kernel, a.id, b.id)) return is_first;
  return is_first || (same_trips && counts(ttir::kNone));
}

// Triton gives tensors of one shape, but for axes of one lane, the same threads.
Truth is_same_thread(const Access& a, const Access& b) {
  const auto varying = [](const Access& access) {
    Index lane = access.lane;
    std::erase_if(lane, [](const Symbolic& one) { return one.is_number(); });
    for (const Symbolic& one : Index(lane)) lane.emplace_back(one.range().most);
    return lane;
  };
  return are_equal(varying(a), varying(b));
}

}  // namespace

Truth comes_before(const Access& a, const Access& b) {
  return comes_first(a, b, [](OpId) { return Truth(true); });
}

Truth may_overtake(const Access& a, const Access& b) {
  const Truth other_thread = !is_same_thread(a, b);
  if (other_thread.is(false)) return false;
  return other_thread && comes_first(a, b, [&](OpId loop) -> Truth {
           if (has_barrier_between(a, b, loop)) return false;
           return loop != ttir::kNone || a.op->writes() ? true : !waits_for(b, a);
         });
}

}  // namespace kvproof::proofs::triton
