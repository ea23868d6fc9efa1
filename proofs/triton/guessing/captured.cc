#include "proofs/triton/guessing/captured.h"

#include <algorithm>
#include <cstring>

namespace kvproof::proofs::triton::guessing {
namespace {

// Of a view whose cells are listed.
constexpr int64_t kMostListedCells = int64_t{1} << 20;

struct OutOfTime : std::exception {};

std::vector<int64_t> index_at(const ttir::View& view, const std::vector<size_t>& axes,
                              int64_t offset_bytes) {
  std::vector<int64_t> index(view.shape.size());
  int64_t rest = offset_bytes / view.element.bytes();
  for (const size_t axis : axes) {
    index[axis] = std::min(rest / view.strides[axis], view.shape[axis] - 1);
    rest -= index[axis] * view.strides[axis];
  }
  return index;
}

// A truth is 0 or 1.
int64_t evaluated(const Node& node, const std::map<std::string, int64_t>& variables) {
  const auto part = [&](size_t at) { return evaluated(*node.operands[at], variables); };
  switch (node.op) {
    case Op::kNumber:
    case Op::kTruth:
      return node.value;
    case Op::kVariable:
      return variables.at(node.name);
    case Op::kAdd:
      return capped_sum(part(0), part(1));
    case Op::kSubtract:
      return capped_sum(part(0), capped_product(part(1), -1));
    case Op::kMultiply:
      return capped_product(part(0), part(1));
    case Op::kDivide:
    case Op::kRemainder: {
      const int64_t divisor = std::max<int64_t>(part(1), 1);
      const int64_t rest = (part(0) % divisor + divisor) % divisor;
      return node.op == Op::kRemainder ? rest : capped_sum(part(0), -rest) / divisor;
    }
    case Op::kChoose:
      return part(part(0) != 0 ? 1 : 2);
    case Op::kLess:
      return part(0) < part(1) ? 1 : 0;
    case Op::kEqual:
      return part(0) == part(1) ? 1 : 0;
    case Op::kNot:
      return 1 - part(0);
    case Op::kCall:
      throw std::logic_error("a guess calls a function");
    case Op::kAnd:
      break;
  }
  return part(0) * part(1);
}

}  // namespace

bool has_data(const ttir::Launch& launch, ViewId view) {
  return launch.storages[launch.views[view].storage].data != nullptr;
}

int64_t value_at(const ttir::Launch& launch, ViewId id, int64_t offset_bytes) {
  const ttir::View& view = launch.views[id];
  uint64_t bits = 0;
  std::memcpy(&bits, launch.storages[view.storage].data + view.offset_bytes + offset_bytes,
              view.element.bytes());
  const ttir::Reading reading = view.is_signed ? ttir::Reading::kSigned : ttir::Reading::kUnsigned;
  return static_cast<int64_t>(ttir::read_as<ttir::Wide>(reading, bits, 8 * view.element.bytes()));
}

std::vector<int64_t> offsets_of(const ttir::View& view) {
  std::vector<int64_t> offsets = {0};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    std::vector<int64_t> finer;
    for (const int64_t start : offsets) {
      for (int64_t at = 0; at < view.shape[axis]; ++at) {
        finer.push_back(start + at * view.strides[axis] * view.element.bytes());
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Captured::Captured(const ttir::Launch& launch, const std::set<ViewId>& views, const Limits& limits)
    : launch_(launch) {
  for (const ViewId view : views) read_[view] = {};
  if (std::ranges::all_of(views, [&](ViewId view) { return has_data(launch, view); })) run(limits);
  for (const ViewId id : views) {
    const ttir::View& view = launch.views[id];
    std::vector<Cell>& cells = cells_[id];
    if (!has_data(launch, id)) continue;
    if (!has_passed_ && view.elements() <= kMostListedCells) {
      for (const int64_t offset_bytes : offsets_of(view)) read_[id].insert(offset_bytes);
    }
    const std::vector<size_t> axes = axes_inwards(view);
    const ttir::Footprint footprint = ttir::footprint_of(view);
    for (const int64_t offset_bytes : read_[id]) {
      if (!footprint.holds(offset_bytes, view.element.bytes())) continue;
      cells.push_back({id, index_at(view, axes, offset_bytes), value_at(launch, id, offset_bytes)});
    }
    std::ranges::sort(cells, {}, &Cell::index);
  }
}

void Captured::run(const Limits& limits) {
  ttir::Launch copy = launch_;
  for (ttir::Storage& storage : copy.storages) {
    if (storage.data == nullptr) continue;
    storage.fill = [whole = std::span(storage.data, storage.bytes)](int64_t offset_bytes,
                                                                    std::span<std::byte> page) {
      const std::span<std::byte> rest = whole.subspan(offset_bytes);
      std::copy_n(rest.begin(), std::min(rest.size(), page.size()), page.begin());
    };
    storage.data = nullptr;
  }
  const auto watch = [&](const ttir::Touch& touch) {
    const auto read = read_.find(touch.view);
    if (read == read_.end() || launch_.kernel->ops[touch.op].code == ttir::Code::kStore) return;
    const int64_t bytes = launch_.views[touch.view].element.bytes();
    for (const int64_t offset : touch.offsets_bytes) read->second.insert(offset - offset % bytes);
  };
  const auto poll = [&] {
    if (limits.poll) limits.poll();
    if (std::chrono::steady_clock::now() > limits.deadline) throw OutOfTime();
  };
  try {
    finding_ = ttir::run(copy, {.watch = watch, .poll = poll}).finding;
    has_passed_ = !finding_;
    if (finding_ && finding_->hazard == ttir::Hazard::kRace) {
      const auto other = ttir::run(copy, {.watch = watch, .poll = poll, .finds_races = false});
      has_passed_ = !other.finding;
      if (other.finding) finding_ = other.finding;
    }
  } catch (const ttir::Unsupported&) {
    has_passed_ = false;
  } catch (const OutOfTime&) {
    has_passed_ = false;
  }
}

std::optional<int64_t> Captured::value(ViewId id, const std::vector<int64_t>& index,
                                       bool is_any) const {
  const ttir::View& view = launch_.views[id];
  int64_t offset_bytes = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= view.shape[axis]) return {};
    offset_bytes += index[axis] * view.strides[axis] * view.element.bytes();
  }
  const bool counts = is_any || (read_.contains(id) && read_.at(id).contains(offset_bytes));
  if (!counts || !has_data(launch_, id)) return {};
  return value_at(launch_, id, offset_bytes);
}

bool Captured::holds(ViewId id, const Relation& relation, bool names_any_cell) const {
  std::map<std::string, int64_t> variables;
  const auto holds_at = [&](const std::vector<int64_t>& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) {
      variables[Relation::axis(axis).node->name] = index[axis];
    }
    for (size_t at = 0; at < relation.reads.size(); ++at) {
      std::vector<int64_t> place;
      for (const Term& term : relation.reads[at].index) {
        place.push_back(evaluated(*term.node, variables));
      }
      const std::optional<int64_t> found = value(relation.reads[at].view, place, names_any_cell);
      if (!found) return true;
      variables[Relation::read(at).node->name] = *found;
    }
    return evaluated(*relation.holds.node, variables) != 0;
  };
  if (!names_any_cell) return std::ranges::all_of(cells(id), holds_at, &Cell::index);
  const ttir::View& view = launch_.views[id];
  const std::vector<size_t> axes = axes_inwards(view);
  return view.elements() <= kMostListedCells &&
         std::ranges::all_of(offsets_of(view), [&](int64_t offset_bytes) {
           return holds_at(index_at(view, axes, offset_bytes));
         });
}

Tops seen_tops(const ttir::Launch& launch, const Flow& flow, const Captured& captured) {
  return {flow.atoms, launch.grid, [&flow, &captured](ViewId view) -> std::optional<int64_t> {
            if (!flow.steering.contains(view) || captured.cells(view).empty()) return {};
            return std::ranges::max(captured.cells(view), {}, &Cell::value).value;
          }};
}

}  // namespace kvproof::proofs::triton::guessing
