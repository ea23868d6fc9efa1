// A kernel made ready to run: a register for each value, and a step for each operation.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ttir/run/machine.h"

namespace kvproof::ttir::running {

// Sets registers from others, all at once.
struct Moves {
  struct Move {
    RegisterId to;
    RegisterId from;
    int64_t lanes;
  };
  std::vector<Move> all;

  void operator()(Machine& machine) const {
    for (const auto& [to, from, lanes] : all)
      machine[to].copy(machine[from], lanes * machine.width);
  }
};

// The blocks of a region, which ends by setting the registers that it was planned with.
struct Region {
  struct Exit {
    Moves moves;
    int32_t next = kNone;  // A place among the blocks.
  };
  struct Part {
    std::vector<Step> steps;
    RegisterId condition = kNone;  // With none, it holds.
    Exit if_true;
    Exit if_false;
  };
  std::vector<Part> blocks;

  // Gives the last block's condition.
  bool operator()(Machine& machine) const;
};

// What the kernel does through pointers that may come from one source.
struct PointerUse {
  bool writes = false;
  int32_t least_bytes = 8;  // Of an access.
};

struct Plan {
  std::vector<int64_t> register_lanes;
  std::vector<RegisterId> parameters;
  std::vector<PointerUse> parameter_uses;
  PointerUse raw_use;
  bool has_raw_pointers = false;
  int64_t widest_access = 0;
  std::vector<Step> once;  // What is the same in all programs.
  Region body;
};

// Made once for each kernel. Throws Unsupported.
std::shared_ptr<const Plan> plan_of(const std::shared_ptr<const Kernel>& kernel);

class Planner {
 public:
  // How many values the body of a reduction takes at once.
  static constexpr int64_t kMostWidth = 256;

  Planner(const Kernel& planned, Plan& plan);

  RegisterId operator[](ValueId value);
  std::vector<RegisterId> operator[](const std::vector<ValueId>& values);
  RegisterId spare(int64_t lanes);
  // The value needs no step, since it has the lanes of another.
  void alias(ValueId value, ValueId same) { registers_[value] = (*this)[same]; }

  Moves moves(const std::vector<ValueId>& to, const std::vector<ValueId>& from);
  // What it yields goes to `results`. What `scf.condition` passes on goes to `if_true` instead, if
  // the condition holds.
  Region region(const std::vector<BlockId>& blocks, const std::vector<ValueId>& results,
                const std::vector<ValueId>& if_true = {});

  const Type& type(ValueId value) const { return kernel.type(value); }
  OpId id(const Op& op) const { return static_cast<OpId>(&op - kernel.ops.data()); }
  bool is_used(ValueId value) const { return is_used_[value]; }
  bool has_raw_pointers() const { return plan_.has_raw_pointers; }
  // Refuses an operation with fewer.
  void require_counts(const Op& op, size_t operands, size_t results) const;
  [[noreturn]] static void refuse(const Op& op, const std::string& what);

  const Kernel& kernel;

 private:
  void add(const Op& op, std::vector<Step>& steps);
  std::optional<Step> step_of(const Op& op);

  Plan& plan_;
  std::vector<RegisterId> registers_;
  std::vector<bool> is_used_;
  std::vector<bool> is_same_in_all_programs_;
};

// Each gives nothing if the operation is not of its kind, and an empty step if it needs none.
std::optional<Step> access_step(Planner& planner, const Op& op);
std::optional<Step> control_step(Planner& planner, const Op& op);
std::optional<Step> dot_step(Planner& planner, const Op& op);
std::optional<Step> float_step(Planner& planner, const Op& op);
std::optional<Step> integer_step(Planner& planner, const Op& op);
std::optional<Step> library_step(Planner& planner, const Op& op);
std::optional<Step> reduction_step(Planner& planner, const Op& op);
std::optional<Step> shape_step(Planner& planner, const Op& op);

// Whether it is inline assembly that orders memory.
bool is_fence(const Op& op);

// How many lanes an elementwise operation must compute.
inline int64_t count_for(const Machine& machine, int64_t lanes, const auto&... operands) {
  return std::max({operands.varying(lanes * machine.width)...});
}

}  // namespace kvproof::ttir::running
