#include "proofs/triton/guessing/flow.h"

#include <algorithm>
#include <cstdlib>

#include "proofs/triton/guessing/captured.h"
#include "proofs/triton/guessing/reader.h"

namespace kvproof::proofs::triton::guessing {
namespace {

using ttir::Code;

constexpr int64_t kMostPointerCells = 512;

bool compares(const ttir::Op& op) {
  using enum ttir::IntegerOp;
  const ttir::IntegerOp code = op.integer_op;
  return op.name == "arith.cmpi" || code == kMinSigned || code == kMaxSigned ||
         code == kMinUnsigned || code == kMaxUnsigned;
}

// The integer views from which some values are computed.
class Sources {
 public:
  Sources(const ttir::Launch& launch, const std::vector<Access>& accesses) : launch_(launch) {
    for (const Access& access : accesses) views_[access.op].insert(access.view);
  }

  std::set<ViewId> of(std::vector<ttir::ValueId> open, bool passes_loads = true) const {
    const ttir::Kernel& kernel = *launch_.kernel;
    std::set<ViewId> found;
    std::vector<bool> is_seen(kernel.values.size());
    while (!open.empty()) {
      const ttir::ValueId id = open.back();
      const ttir::Value& value = kernel.values[id];
      open.pop_back();
      if (is_seen[id] || !(value.type.is_integer() || value.type.is_pointer)) continue;
      is_seen[id] = true;
      if (passes_loads || !views_.contains(value.op)) {
        std::ranges::copy(handed_to(kernel, id), std::back_inserter(open));
      }
      if (!views_.contains(value.op)) continue;
      for (const ViewId view : views_.at(value.op)) {
        if (launch_.views[view].element.format == ttir::Format::kInteger) found.insert(view);
      }
    }
    return found;
  }

 private:
  const ttir::Launch& launch_;
  std::map<ttir::OpId, std::set<ViewId>> views_;
};

void find_sources(const ttir::Launch& launch, Flow& flow) {
  using enum ttir::IntegerOp;
  std::vector<ttir::ValueId> steering, addresses, written, divisors, dividends, compared;
  for (const ttir::Op& op : launch.kernel->ops) {
    const bool tests =
        op.code == Code::kIf || op.code == Code::kBranch || op.code == Code::kCondition;
    if (op.is_access() || tests) steering.push_back(op.operands[0]);
    if (op.is_access() && op.mask()) steering.push_back(*op.mask());
    if (op.code == Code::kFor) std::copy_n(op.operands.begin(), 3, std::back_inserter(steering));
    if (op.is_access()) addresses.push_back(op.operands[0]);
    if (op.writes()) written.push_back(op.operands[0]);
    if (op.code != Code::kInteger) continue;
    const ttir::IntegerOp code = op.integer_op;
    if (code == kDivideSigned || code == kRemainderSigned) divisors.push_back(op.operands[1]);
    const bool masks_bits = code == kAnd && launch.kernel->type(op.results[0]).scalar.bits > 1;
    if (code == kRemainderSigned || masks_bits) dividends.push_back(op.operands[0]);
    if (compares(op)) std::ranges::copy(op.operands, std::back_inserter(compared));
  }
  const Sources sources(launch, flow.accesses);
  flow.steering = sources.of(steering);
  flow.in_addresses = sources.of(addresses);
  flow.in_written_addresses = sources.of(written);
  flow.in_divisors = sources.of(divisors, false);
  flow.in_remainders = sources.of(dividends, false);
  flow.compared = sources.of(compared, false);
}

// An index also runs through the adjoining outer axes that nothing else indexes.
std::vector<Subscript> subscripts_of(const ttir::Launch& launch, ViewId id,
                                     const std::vector<Form>& index,
                                     const std::set<size_t>& numbered) {
  const ttir::View& view = launch.views[id];
  std::vector<Subscript> all;
  std::vector<size_t> unused;
  for (const size_t axis : axes_inwards(view)) {
    if (index[axis].empty() && view.shape[axis] == 1) continue;
    if (!unused.empty() && view.strides[unused.back()] != view.strides[axis] * view.shape[axis]) {
      unused.clear();
    }
    unused.push_back(axis);
    if (!index[axis].empty()) all.push_back({{id, unused}, index[axis]});
    if (!index[axis].empty() || numbered.contains(axis)) unused.clear();
  }
  return all;
}

// A tile may be larger than the axis that it tiles, so that its step looks like an outer axis's.
// It goes with its lanes if a mask joins the two, or if there is only one tile.
std::vector<Form> index_by_tiles(const ttir::Launch& launch, const Flow& flow,
                                 const ttir::View& view, const Form& offset_bytes) {
  const Atoms& atoms = flow.atoms;
  const Tops tops{atoms, launch.grid, [](ViewId) { return std::nullopt; }};
  std::vector<Form> index(view.shape.size());
  for (const Summand& summand : offset_bytes) {
    const auto lanes = std::ranges::find_if(offset_bytes, [&](const Summand& lane) {
      if (summand.atom == kNone || atoms.is(summand.atom, Kind::kCell) ||
          !atoms.is(lane.atom, Kind::kLane) || lane.atom == summand.atom ||
          capped_product(lane.times, atoms[lane.atom].number) != summand.times) {
        return false;
      }
      const auto joins = [&](const Comparison& comparison) {
        const Sum guard = sum_of(comparison.difference);
        return guard.contains(lane.atom) && guard.contains(summand.atom) &&
               guard.at(summand.atom) == guard.at(lane.atom) * atoms[lane.atom].number;
      };
      return tops.of(summand.atom) == 0 || std::ranges::any_of(flow.comparisons, joins);
    });
    const bool is_tile = lanes != offset_bytes.end();
    const Summand step{summand.atom, is_tile ? lanes->times : summand.times, summand.factors};
    const std::vector<Form> placed = index_of(view, {step});
    for (size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] = plus(index[axis], placed[axis], is_tile ? atoms[lanes->atom].number : 1);
    }
  }
  return index;
}

void read_accesses(const ttir::Launch& launch, Reader& reader, Flow& flow) {
  std::vector<std::pair<Access, std::vector<Form>>> found;
  std::map<ViewId, std::set<size_t>> numbered;  // As in kv[1], which says that kv[0] is apart.
  for (ttir::OpId id = 0; id < std::ssize(launch.kernel->ops); ++id) {
    const ttir::Op& op = launch.kernel->ops[id];
    if (!op.is_access()) continue;
    const std::vector<Sum> guards = reader.guards(op);
    for (const auto& [view, offset_bytes] : reader.pointers(op.operands[0])) {
      if (op.writes()) flow.written.insert(view);
      for (const Form& form : flow.atoms.alternatives(offset_bytes)) {
        Access access{id, view, {}, guards};
        std::vector<Form> index = index_by_tiles(launch, flow, launch.views[view], form);
        for (size_t axis = 0; axis < index.size(); ++axis) {
          const bool is_chosen = form.size() == offset_bytes.size();
          if (is_chosen && as_number(index[axis]) == 1) numbered[view].insert(axis);
        }
        found.emplace_back(std::move(access), std::move(index));
      }
    }
  }
  for (auto& [access, index] : found) {
    access.subscripts = subscripts_of(launch, access.view, index, numbered[access.view]);
    flow.accesses.push_back(std::move(access));
  }
}

void read_comparisons(const ttir::Kernel& kernel, Reader& reader, Flow& flow) {
  using enum ttir::IntegerOp;
  for (ttir::OpId id = 0; id < std::ssize(kernel.ops); ++id) {
    const ttir::Op& op = kernel.ops[id];
    if (op.code == Code::kFor) {
      const Form counter = reader.form(kernel.blocks[op.regions[0].front()].arguments[0]);
      flow.comparisons.push_back({plus(counter, reader.operand(id, 1), -1), true});
    }
    if (op.code != Code::kInteger) continue;
    const ttir::IntegerOp code = op.integer_op;
    if (compares(op)) {
      flow.comparisons.push_back({plus(reader.operand(id, 0), reader.operand(id, 1), -1),
                                  code != kEqual && code != kNotEqual});
    } else if (code == kRemainderSigned) {
      const Form whole = reader.operand(id, 0);
      const Form divisor = reader.operand(id, 1);
      Form dividend = whole;
      std::erase_if(dividend, [](const Summand& summand) { return summand.atom == kNone; });
      flow.moduli.push_back({plus(dividend, divisor, -1), true});
      for (const Summand& added : whole) {  // As in (slot + size) % size.
        if (added.atom != kNone || added.times != as_number(divisor)) continue;
        flow.moduli.push_back({plus(dividend, {added}, -1), true});
      }
    } else if (code == kSubtract) {
      const Sum difference = sum_of(reader.form(op.results[0]));
      if (flow.atoms.has_cell(difference)) flow.differences.insert(difference);
    }
  }
}

bool holds_pointers(const ttir::Launch& launch, ViewId id) {
  const ttir::View& view = launch.views[id];
  if (view.element != ttir::Scalar{ttir::Format::kInteger, 64} || !has_data(launch, id) ||
      view.elements() > kMostPointerCells) {
    return false;
  }
  return std::ranges::any_of(offsets_of(view), [&](int64_t offset_bytes) {
    const auto address = static_cast<uint64_t>(value_at(launch, id, offset_bytes));
    return std::ranges::any_of(launch.storages, [&](const ttir::Storage& storage) {
      return storage.address != 0 &&
             address - storage.address < static_cast<uint64_t>(storage.bytes);
    });
  });
}

// Finds the tables of pointers, and those that the kernel reads at the same index.
void find_fixed(const ttir::Launch& launch, Flow& flow) {
  const auto index = [](const Access& access) {
    std::vector<Sum> sums;
    sums.reserve(access.subscripts.size());
    for (const Subscript& subscript : access.subscripts) sums.push_back(sum_of(subscript.index));
    return sums;
  };
  for (const ViewId view : flow.steering) {
    if (holds_pointers(launch, view)) flow.pointer_tables.insert(view);
  }
  for (const Access& table : flow.accesses) {
    if (!flow.pointer_tables.contains(table.view)) continue;
    for (const Access& other : flow.accesses) {
      if (flow.steering.contains(other.view) && has_data(launch, other.view) &&
          launch.views[other.view].shape == launch.views[table.view].shape &&
          index(other) == index(table)) {
        flow.fixed.insert(other.view);
      }
    }
  }
}

}  // namespace

int64_t Axes::size(const ttir::Launch& launch) const {
  int64_t product = 1;
  for (const size_t axis : axes) product *= launch.views[view].shape[axis];
  return product;
}

std::vector<size_t> axes_inwards(const ttir::View& view) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] > 0) axes.push_back(axis);
  }
  // Of two with one stride, the longer is outside.
  std::ranges::sort(axes, {}, [&](size_t axis) {
    return std::tuple(-view.strides[axis], view.shape[axis] <= 1, axis);
  });
  return axes;
}

bool is_outermost(const ttir::View& view, size_t axis) {
  return std::ranges::none_of(axes_inwards(view), [&](size_t other) {
    return view.shape[other] > 1 && view.strides[other] > view.strides[axis];
  });
}

std::vector<Form> index_of(const ttir::View& view, const Form& offset_bytes) {
  std::vector<Form> index(view.shape.size());
  const std::vector<size_t> axes = axes_inwards(view);
  for (Summand rest : offset_bytes) {
    for (const size_t axis : axes) {
      const int64_t stride_bytes = view.strides[axis] * view.element.bytes();
      const bool can_take = view.shape[axis] > 1 || axis == axes.back() ||
                            (rest.atom != kNone && rest.times == stride_bytes);
      if (!can_take || std::abs(rest.times) < stride_bytes) continue;
      index[axis].push_back({rest.atom, rest.times / stride_bytes, rest.factors});
      if (rest.atom != kNone) break;
      rest = {.times = rest.times % stride_bytes};
    }
  }
  return index;
}

Flow flow_of(const ttir::Launch& launch) {
  Flow flow;
  const auto read = [&](std::map<ViewId, int64_t> fixed) {
    Reader reader(launch, flow.atoms, std::move(fixed));
    read_comparisons(*launch.kernel, reader, flow);
    read_accesses(launch, reader, flow);
  };
  read({});
  find_sources(launch, flow);
  find_fixed(launch, flow);
  // Once more for each of the pointers, with its strides as numbers.
  std::vector<std::map<ViewId, int64_t>> choices;
  for (const ViewId view : flow.fixed) {
    const std::vector<int64_t> offsets = offsets_of(launch.views[view]);
    choices.resize(std::max(choices.size(), offsets.size()));
    for (size_t at = 0; at < offsets.size(); ++at) {
      choices[at][view] = value_at(launch, view, offsets[at]);
    }
  }
  for (const auto& choice : choices) read(choice);
  if (!choices.empty()) find_sources(launch, flow);
  return flow;
}

}  // namespace kvproof::proofs::triton::guessing
