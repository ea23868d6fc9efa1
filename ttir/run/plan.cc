#include "ttir/run/plan.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>

namespace kvproof::ttir::running {
namespace {

constexpr int64_t kMostLanes = 1 << 20;  // Triton's own limit.

bool runs_lane_by_lane(const Op& op) {
  return op.code == Code::kReduce || op.code == Code::kScan || op.name == "tt.map_elementwise";
}

// Whether its results depend only on its operands, and it does nothing else.
bool is_pure(const Op& op) {
  return !op.results.empty() && op.regions.empty() && !op.is_access() &&
         op.code != Code::kProgramId;
}

// Pointers that meet in any operation, or across its regions, are taken to have one source.
class PointerSources {
 public:
  explicit PointerSources(const Kernel& kernel) : kernel_(kernel), joined_(kernel.values.size()) {
    std::iota(joined_.begin(), joined_.end(), 0);
    for (const Op& op : kernel.ops) {
      first_ = kNone;
      meet(op.operands);
      meet(op.results);
      for (const BlockId block : op.successors) meet(kernel.blocks[block].arguments);
      for (const std::vector<BlockId>& region : op.regions) {
        for (const BlockId block : region) {
          meet(kernel.blocks[block].arguments);
          meet(kernel.last_op(block).operands);
        }
      }
    }
  }

  ValueId operator()(ValueId value) {
    while (joined_[value] != value) value = joined_[value] = joined_[joined_[value]];
    return value;
  }

 private:
  void meet(const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      if (!kernel_.type(value).is_pointer) continue;
      if (first_ == kNone) first_ = value;
      const ValueId source = (*this)(first_);
      joined_[(*this)(value)] = source;
    }
  }

  const Kernel& kernel_;
  std::vector<ValueId> joined_;
  ValueId first_ = kNone;
};

void find_pointer_uses(const Kernel& kernel, Plan& plan) {
  PointerSources source_of(kernel);
  std::vector<PointerUse> uses(kernel.values.size());
  const auto add = [](PointerUse& use, const PointerUse& more) {
    use = {use.writes || more.writes, std::min(use.least_bytes, more.least_bytes)};
  };
  for (const Op& op : kernel.ops) {
    if (!op.is_access()) continue;
    const Type& pointer = kernel.type(op.operands[0]);
    add(uses[source_of(op.operands[0])], {op.writes(), pointer.scalar.bytes()});
    plan.widest_access = std::max(plan.widest_access, pointer.lanes());
  }
  for (const ValueId value : kernel.parameters()) {
    plan.parameter_uses.push_back(uses[source_of(value)]);
  }
  for (const Op& op : kernel.ops) {
    if (op.code == Code::kIntegerToPointer) add(plan.raw_use, uses[source_of(op.results[0])]);
  }
}

Plan new_plan(const Kernel& kernel) {
  Plan plan;
  plan.has_raw_pointers = std::ranges::count(kernel.ops, Code::kIntegerToPointer, &Op::code) > 0;
  Planner planner(kernel, plan);
  plan.parameters = planner[kernel.parameters()];
  plan.body = planner.region(kernel.body, {});
  find_pointer_uses(kernel, plan);
  return plan;
}

}  // namespace

std::shared_ptr<const Plan> plan_of(const std::shared_ptr<const Kernel>& kernel) {
  struct Known {
    // Once it has expired, another kernel may have the same address.
    std::weak_ptr<const Kernel> kernel;
    std::shared_ptr<const Plan> plan;
  };
  // Each thread has its own, so that there is no lock to hold across a fork.
  thread_local absl::flat_hash_map<const Kernel*, Known> plans;
  const auto known = plans.find(kernel.get());
  if (known != plans.end() && !known->second.kernel.expired()) return known->second.plan;
  absl::erase_if(plans, [](const auto& entry) { return entry.second.kernel.expired(); });
  auto plan = std::make_shared<const Plan>(new_plan(*kernel));
  plans[kernel.get()] = {kernel, plan};
  return plan;
}

bool Region::operator()(Machine& machine) const {
  for (const Part* block = blocks.data();; machine.poll()) {
    for (const Step& step : block->steps) step(machine);
    const bool holds = block->condition == kNone || (machine[block->condition].values[0] & 1) != 0;
    const Exit& exit = holds ? block->if_true : block->if_false;
    exit.moves(machine);
    if (exit.next == kNone) return holds;
    block = &blocks[exit.next];
  }
}

Planner::Planner(const Kernel& planned, Plan& plan)
    : kernel(planned),
      plan_(plan),
      registers_(kernel.values.size(), kNone),
      is_used_(kernel.values.size()),
      is_same_in_all_programs_(kernel.values.size()) {
  for (const Op& op : kernel.ops) {
    for (const ValueId value : op.operands) is_used_[value] = true;
  }
  for (const ValueId value : kernel.parameters()) is_same_in_all_programs_[value] = true;
}

RegisterId Planner::spare(int64_t lanes) {
  if (lanes < 1 || lanes > kMostLanes) throw Unsupported(absl::StrCat("a block of ", lanes));
  plan_.register_lanes.push_back(lanes);
  return static_cast<RegisterId>(plan_.register_lanes.size() - 1);
}

RegisterId Planner::operator[](ValueId value) {
  if (registers_[value] != kNone) return registers_[value];
  const OpId parent = kernel.blocks[kernel.values[value].block].parent;
  const bool is_widened = parent != kNone && runs_lane_by_lane(kernel.ops[parent]);
  return registers_[value] = spare(std::max(type(value).lanes(), is_widened ? kMostWidth : 1));
}

std::vector<RegisterId> Planner::operator[](const std::vector<ValueId>& values) {
  std::vector<RegisterId> all;
  all.reserve(values.size());
  for (const ValueId value : values) all.push_back((*this)[value]);
  return all;
}

Moves Planner::moves(const std::vector<ValueId>& to, const std::vector<ValueId>& from) {
  if (from.size() < to.size()) throw Unsupported("a region that yields too few values");
  const std::vector<RegisterId> targets = (*this)[to];
  Moves saving;
  Moves setting;
  for (size_t at = 0; at < to.size(); ++at) {
    RegisterId source = (*this)[from[at]];
    const int64_t lanes = type(to[at]).lanes();
    if (source == targets[at]) continue;
    if (std::ranges::count(targets, source) > 0) {
      saving.all.push_back({spare(lanes), source, lanes});
      source = saving.all.back().to;
    }
    setting.all.push_back({targets[at], source, lanes});
  }
  saving.all.insert(saving.all.end(), setting.all.begin(), setting.all.end());
  return saving;
}

Region Planner::region(const std::vector<BlockId>& blocks, const std::vector<ValueId>& results,
                       const std::vector<ValueId>& if_true) {
  Region region;
  for (const BlockId block : blocks) {
    Region::Part& part = region.blocks.emplace_back();
    const std::vector<OpId>& ops = kernel.blocks[block].ops;
    for (size_t at = 0; at + 1 < ops.size(); ++at) add(kernel.ops[ops[at]], part.steps);

    const Op& last = kernel.last_op(block);
    const auto jump = [&](size_t successor) {
      const BlockId next = last.successors.at(successor);
      return Region::Exit{moves(kernel.blocks[next].arguments, kernel.passed(last, successor)),
                          static_cast<int32_t>(std::ranges::find(blocks, next) - blocks.begin())};
    };
    if (last.code == Code::kJump) {
      part.if_true = jump(0);
    } else if (last.code == Code::kBranch) {
      part = {std::move(part.steps), (*this)[last.operands.at(0)], jump(0), jump(1)};
    } else if (last.code == Code::kCondition) {
      part.condition = (*this)[last.operands.at(0)];
      const std::vector<ValueId> passed(last.operands.begin() + 1, last.operands.end());
      part.if_true = {moves(if_true, passed)};
      part.if_false = {moves(results, passed)};
    } else if (last.code == Code::kYield || last.name.ends_with(".return")) {
      part.if_true = {moves(results, last.operands)};
    } else {
      refuse(last, last.name);
    }
  }
  if (blocks.empty()) region.blocks.emplace_back();
  return region;
}

std::optional<Step> Planner::step_of(const Op& op) {
  for (const auto& kind : {integer_step, shape_step, access_step, control_step, reduction_step,
                           float_step, dot_step, library_step}) {
    if (std::optional<Step> step = kind(*this, op)) return step;
  }
  return std::nullopt;
}

void Planner::add(const Op& op, std::vector<Step>& steps) {
  std::optional<Step> step = step_of(op);
  if (!step) refuse(op, op.name);
  const auto is_same = [&](ValueId value) { return is_same_in_all_programs_[value] == true; };
  const bool runs_once = is_pure(op) && std::ranges::all_of(op.operands, is_same);
  for (const ValueId value : op.results) is_same_in_all_programs_[value] = runs_once;
  if (*step) (runs_once ? plan_.once : steps).push_back(std::move(*step));
}

void Planner::require_counts(const Op& op, size_t operands, size_t results) const {
  if (op.operands.size() >= operands && op.results.size() >= results) return;
  refuse(op, absl::StrCat(op.name, " with too few operands or results, in ", kernel.name));
}

void Planner::refuse(const Op& op, const std::string& what) {
  throw Unsupported(absl::StrCat(what, ", at ", short_place(op)));
}

}  // namespace kvproof::ttir::running
