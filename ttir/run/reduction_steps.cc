// Reductions, scans, maps and histograms.
#include <bit>
#include <functional>
#include <numeric>

#include "ttir/run/plan.h"

namespace kvproof::ttir::running {
namespace {

// A region that is written for single values.
class Body {
 public:
  Body(Planner& planner, const Op& op) {
    const Kernel& kernel = planner.kernel;
    const std::vector<BlockId>& blocks = op.regions.at(0);
    arguments_ = planner[kernel.blocks[blocks.at(0)].arguments];
    const auto ends = [&](BlockId block) { return kernel.last_op(block).successors.empty(); };
    if (std::ranges::count_if(blocks, ends) != 1) Planner::refuse(op, "a body with several ends");
    region_ = planner.region(blocks, {});
    results_ = planner[kernel.last_op(*std::ranges::find_if(blocks, ends)).operands];

    const auto is_single = [&](ValueId value) { return kernel.type(value).shape.empty(); };
    const auto is_arithmetic = [&](OpId id) {
      const Op& inner = kernel.ops[id];
      return inner.regions.empty() && !inner.is_access() && !inner.results.empty() &&
             std::ranges::all_of(inner.results, is_single);
    };
    const std::vector<OpId>& ops = kernel.blocks[blocks[0]].ops;
    const bool is_straight =
        blocks.size() == 1 && std::all_of(ops.begin(), ops.end() - 1, is_arithmetic);
    most_width_ = is_straight ? Planner::kMostWidth : 1;
  }

  size_t arguments() const { return arguments_.size(); }
  size_t results() const { return results_.size(); }

  // Runs `count` times, many at once. Each of the two functions takes a place among the arguments
  // or results, its register, and the first and the number of the runs that it holds.
  void run(Machine& machine, int64_t count, const auto& feed, const auto& collect) const {
    for (int64_t first = 0; first < count; first += most_width_) {
      const int64_t width = machine.width = std::min(most_width_, count - first);
      for (size_t at = 0; at < arguments(); ++at) feed(at, machine[arguments_[at]], first, width);
      region_(machine);
      for (size_t at = 0; at < results(); ++at) collect(at, machine[results_[at]], first, width);
    }
    machine.width = 1;
  }

 private:
  std::vector<RegisterId> arguments_;
  std::vector<RegisterId> results_;
  Region region_;
  int64_t most_width_ = 1;
};

// The operands of a reduction or scan, as [outer, size, inner].
struct Axis {
  int64_t lanes;
  int64_t size;
  int64_t inner;
};

Axis axis_of(const Planner& planner, const Op& op, const Body& body) {
  planner.require_counts(op, 1, op.operands.size());
  const Type& type = planner.type(op.operands[0]);
  const int64_t axis = op.number("axis");
  if (!std::has_single_bit<uint64_t>(type.lanes()) || body.results() != op.operands.size() ||
      body.arguments() != 2 * body.results()) {
    Planner::refuse(op, op.name + " of an unusual form");
  }
  const int64_t size = type.shape.at(axis);
  return {type.lanes(), size,
          std::accumulate(type.shape.begin() + axis + 1, type.shape.end(), int64_t{1},
                          std::multiplies<>())};
}

// Combines neighbours until one is left, so the body need not be commutative.
Step reduce(Planner& planner, const Op& op) {
  Body body(planner, op);
  const Axis axis = axis_of(planner, op, body);
  std::vector<RegisterId> work;
  while (work.size() < op.operands.size()) work.push_back(planner.spare(axis.lanes));
  return [axis, work, body = std::move(body), in = planner[op.operands],
          out = planner[op.results]](Machine& machine) {
    for (size_t at = 0; at < in.size(); ++at) machine[work[at]].copy(machine[in[at]], axis.lanes);
    const auto feed = [&](size_t at, Register& argument, int64_t first, int64_t width) {
      const bool is_right = at >= in.size();
      argument.take(machine[work[is_right ? at - in.size() : at]], width,
                    [first, inner = axis.inner, side = is_right ? axis.inner : 0](int64_t lane) {
                      return (first + lane) + ((first + lane) & -inner) + side;
                    });
    };
    const auto collect = [&](size_t at, const Register& result, int64_t first, int64_t width) {
      machine[work[at]].put(axis.lanes, result, width, [=](int64_t lane) { return first + lane; });
    };
    int64_t left = axis.lanes;
    while (left > axis.lanes / axis.size) body.run(machine, left /= 2, feed, collect);
    for (size_t at = 0; at < in.size(); ++at) machine[out[at]].copy(machine[work[at]], left);
  };
}

Step scan(Planner& planner, const Op& op) {
  Body body(planner, op);
  const Axis axis = axis_of(planner, op, body);
  return [axis, is_reverse = op.number("reverse") != 0, body = std::move(body),
          in = planner[op.operands], out = planner[op.results]](Machine& machine) {
    for (size_t at = 0; at < in.size(); ++at) machine[out[at]].copy(machine[in[at]], axis.lanes);
    const auto lanes_at = [&](int64_t turn, int64_t first) {
      const int64_t start = (is_reverse ? axis.size - 1 - turn : turn) * axis.inner;
      return [start, first, inner = axis.inner, size = axis.size](int64_t lane) {
        return ((first + lane) & -inner) * size + start + ((first + lane) & (inner - 1));
      };
    };
    for (int64_t turn = 1; turn < axis.size; ++turn) {
      const auto feed = [&](size_t at, Register& argument, int64_t first, int64_t width) {
        const bool is_right = at >= in.size();
        argument.take(machine[out[is_right ? at - in.size() : at]], width,
                      lanes_at(is_right ? turn : turn - 1, first));
      };
      const auto collect = [&](size_t at, const Register& result, int64_t first, int64_t width) {
        machine[out[at]].put(axis.lanes, result, width, lanes_at(turn, first));
      };
      body.run(machine, axis.lanes / axis.size, feed, collect);
    }
  };
}

// The body takes `pack` neighbouring lanes of each operand, and gives as many of each result.
Step map_lanes(Planner& planner, const Op& op) {
  planner.require_counts(op, 1, 1);
  Body body(planner, op);
  const int64_t pack = op.number("pack");
  const int64_t lanes = planner.type(op.results[0]).lanes();
  if (pack < 1 || lanes % pack != 0 || body.arguments() != pack * op.operands.size() ||
      body.results() != pack * op.results.size()) {
    Planner::refuse(op, op.name + " of an unusual form");
  }
  return [pack, lanes, body = std::move(body), in = planner[op.operands],
          out = planner[op.results]](Machine& machine) {
    const auto lanes_at = [&](int64_t at, int64_t first) {
      return [=](int64_t lane) { return (first + lane) * pack + at % pack; };
    };
    for (const RegisterId result : out) machine[result].tags.set_all(0);
    body.run(
        machine, lanes / pack,
        [&](int64_t at, Register& argument, int64_t first, int64_t width) {
          argument.take(machine[in[at / pack]], width, lanes_at(at, first));
        },
        [&](int64_t at, const Register& result, int64_t first, int64_t width) {
          machine[out[at / pack]].put(lanes, result, width, lanes_at(at, first));
        });
  };
}

// A value that has no bin is dropped, as in the interpreter. A GPU may count it in any bin.
Step histogram(Planner& planner, const Op& op) {
  planner.require_counts(op, 1, 1);
  const Type& type = planner.type(op.operands[0]);
  return [lanes = type.lanes(), bits = type.scalar.bits, bins = planner.type(op.results[0]).lanes(),
          in = planner[op.operands], result = planner[op.results[0]]](Machine& machine) {
    int64_t* counts = machine[result].values.write(bins);
    std::fill_n(counts, bins, 0);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const Wide bin = read_as<Wide>(Reading::kUnsigned, machine[in[0]].values[lane], bits);
      const bool is_live = in.size() < 2 || (machine[in[1]].values[lane] & 1) != 0;
      if (is_live && bin < bins) ++counts[bin];
    }
  };
}

}  // namespace

std::optional<Step> reduction_step(Planner& planner, const Op& op) {
  if (op.code == Code::kReduce) return reduce(planner, op);
  if (op.code == Code::kScan) return scan(planner, op);
  if (op.name == "tt.map_elementwise") return map_lanes(planner, op);
  if (op.name == "tt.histogram") return histogram(planner, op);
  return std::nullopt;
}

}  // namespace kvproof::ttir::running
