#include "proofs/triton/guessing/resizing.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

#include "proofs/triton/guessing/reader.h"

namespace kvproof::proofs::triton::guessing {
namespace {

// Storages that grew lie above all that a process can have, and far apart.
constexpr uint64_t kFirstGrownAddress = uint64_t{1} << 58;
constexpr int64_t kMostGrownBytes = int64_t{1} << 48;

int64_t rounded_up(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }

class Resizer {
 public:
  Resizer(const ttir::Launch& launch, const Flow& flow, const Guesses& guesses,
          const Growth& growth)
      : old_(launch),
        flow_(flow),
        guesses_(guesses),
        growth_(growth),
        tops_{flow.atoms, launch.grid, [&](ViewId view) { return guesses.most(view, launch); }},
        new_(launch) {}

  Grown result() && {
    lengthen_axes();
    for (ViewId view = 0; view < std::ssize(old_.views); ++view) widen_strides(view);
    // Strides that stay come first, since one that grows may share a factor with them.
    for (const bool grows : {false, true}) {
      for (const Access& access : flow_.accesses) {
        for (const Subscript& subscript : access.subscripts) {
          if (has_wider_stride(subscript.along) == grows) follow_stride(subscript);
        }
      }
    }
    for (const Comparison& comparison : flow_.comparisons) follow_size(comparison);
    for (const Comparison& modulus : flow_.moduli) {
      const AtomId atom = modulus.difference.empty() ? kNone : modulus.difference.front().atom;
      if (flow_.atoms.is(atom, Kind::kCell) &&
          guesses_.has_role(flow_.atoms[atom].view, Role::kPoolIndex)) {
        follow_size(modulus);
      }
    }
    part_storages();
    for (const ViewId table : flow_.pointer_tables) repoint(table);
    edit_kernel();
    std::vector<Top> tops = find_tops();
    return {std::move(new_), std::move(tops)};
  }

 private:
  bool has_grown(ViewId view) const { return old_.views[view].shape != new_.views[view].shape; }

  bool has_wider_stride(const Axes& along) const {
    const size_t axis = along.axes.back();
    return old_.views[along.view].strides[axis] != new_.views[along.view].strides[axis];
  }

  int64_t gain(AtomId id, bool counts_cells) {
    if (id == kNone) return 0;
    if (growth_.counters.contains(id)) return growth_.counters.at(id);
    const auto [known, is_new] = gains_.try_emplace({id, counts_cells});
    if (!is_new) return known->second;
    const Atom& atom = flow_.atoms[id];
    const auto of_part = [&](size_t at) { return gain(sum_of(atom.parts[at]), counts_cells); };
    int64_t& found = known->second;
    if (atom.kind == Kind::kCell && counts_cells && growth_.cells.contains(atom.view)) {
      found = growth_.cells.at(atom.view);
    }
    if (atom.kind == Kind::kCounter) found = std::max(of_part(1), 0L);
    if (atom.kind == Kind::kQuotient) found = rounded_up(of_part(0), atom.number);
    if (atom.kind == Kind::kLeast || atom.kind == Kind::kEither) {
      found = std::max(of_part(0), of_part(1));
    }
    return found;
  }

  int64_t gain(const Sum& sum, bool counts_cells = true) {
    int64_t total = 0;
    for (const auto& [atom, times] : sum) {
      total = capped_sum(total, capped_product(times, gain(atom, counts_cells)));
    }
    return total;
  }

  void lengthen(const Axes& along, int64_t steps) {
    if (steps <= 0 || along.view == kNone) return;
    const size_t axis = along.axes.front();
    const ttir::View& view = old_.views[along.view];
    if (view.elements() == 0) throw CannotGrow(absl::StrCat(view.name, " is empty"));
    const int64_t rows = rounded_up(steps, along.size(old_) / view.shape[axis]);
    int64_t& size = new_.views[along.view].shape[axis];
    size = std::max(size, capped_sum(view.shape[axis], rows));
  }

  void lengthen(const Bound& bound) {
    // Cells that add up share the room.
    int64_t values = 0;
    for (const auto& entry : bound.cells) values = std::max(values, gain(Sum{entry}));
    values = std::min(values, gain(bound.cells));
    lengthen(bound.room.along,
             capped_product(rounded_up(values, bound.room.shared), bound.room.spread));
  }

  void lengthen_axes() {
    for (const auto& [view, guess] : guesses_.all()) {
      for (const Bound& bound : guess.bounds) lengthen(bound);
    }
    for (const Bound& bound : guesses_.joint_bounds()) lengthen(bound);
    for (const Access& access : flow_.accesses) {
      for (const auto& [along, index] : access.subscripts) {
        lengthen(along, gain(sum_of(index), false));
      }
    }
    for (const auto& [counter, more] : growth_.counters) {
      if (flow_.atoms.is(counter, Kind::kProgram)) {
        new_.grid.at(flow_.atoms[counter].number) += static_cast<int32_t>(more);
      }
    }
    for (const ViewId view : flow_.steering) {
      if (!has_grown(view)) continue;
      const std::string& name = old_.views[view].name;
      if (!guesses_.all().contains(view)) throw CannotGrow(absl::StrCat(name, " has stated facts"));
      if (guesses_.has_role(view, Role::kFixed) || !guesses_.all().at(view).columns.empty()) {
        throw CannotGrow(absl::StrCat(name, " is taken as it is"));
      }
    }
  }

  void widen_strides(ViewId id) {
    const ttir::View& before = old_.views[id];
    ttir::View& after = new_.views[id];
    if (!has_grown(id)) return;
    int64_t old_extent = 1;
    int64_t new_extent = 1;
    const std::vector<size_t> axes = axes_inwards(before);
    for (const size_t axis : axes | std::views::reverse) {
      const int64_t stride = before.strides[axis];
      if (stride >= old_extent) {
        after.strides[axis] = stride % old_extent == 0
                                  ? capped_product(stride / old_extent, new_extent)
                                  : capped_sum(stride - old_extent, new_extent);
      }
      if (after.shape[axis] == 1) continue;
      old_extent = stride * before.shape[axis];
      new_extent = capped_product(after.strides[axis], after.shape[axis]);
    }
    if (new_extent > kMostGrownBytes / before.element.bytes()) {
      throw CannotGrow(absl::StrCat(before.name, " would be larger than any memory"));
    }
  }

  void set(const Operand& operand, int64_t value) {
    const ttir::Op& op = old_.kernel->ops[operand.op];
    const auto [known, is_new] = edits_.try_emplace({operand.op, operand.place}, value);
    if (known->second != value) {
      throw CannotGrow(absl::StrCat("a number at ", short_place(op), " stands for two sizes"));
    }
    const int bits = old_.kernel->type(op.operands[operand.place]).scalar.bits;
    if (value == operand.value) return;
    // Triton would pass a larger scalar as another type, and so make another kernel.
    if (ttir::wraps<ttir::Wide>(ttir::Reading::kSigned, value, bits)) {
      throw CannotGrow(absl::StrCat("a size at ", short_place(op), " has only ", bits, " bits"));
    }
    changed_.insert(known->first);
  }

  // What a factor becomes, if it alone is to turn one stride into the other.
  static std::optional<int64_t> refitted(const Summand& summand, const Operand& factor,
                                         int64_t before, int64_t after) {
    const int64_t common = std::gcd(before, after);
    if (factor.value % (before / common) == 0) {
      return capped_product(factor.value / (before / common), after / common);
    }
    // A number into which the offset within the row was folded.
    if (summand.atom != kNone || factor.value / before != summand.times) return {};
    return capped_sum(factor.value, capped_product(summand.times, after - before));
  }

  void follow_stride(const Subscript& subscript) {
    const ViewId id = subscript.along.view;
    const size_t axis = subscript.along.axes.back();
    const int64_t before = old_.views[id].strides[axis];
    const int64_t after = new_.views[id].strides[axis];
    for (const Summand& summand : subscript.index) {
      if (tops_.of(summand.atom) == 0 && gain(summand.atom, true) == 0) continue;
      const auto fitness = [&](const Operand& factor) {
        const bool is_old_size = std::ranges::any_of(axes_inwards(old_.views[id]), [&](size_t at) {
          const int64_t size = old_.views[id].shape[at];
          return size != new_.views[id].shape[at] && factor.value == size;
        });
        const std::optional<int64_t> value = refitted(summand, factor, before, after);
        const auto known = edits_.find({factor.op, factor.place});
        const bool agrees = before == after || known == edits_.end() || known->second == value;
        return std::tuple(value.has_value(), agrees, factor.value == before, is_old_size,
                          factor.value);
      };
      const auto best = std::ranges::max_element(summand.factors, {}, fitness);
      if (before != after && (best == summand.factors.end() || !std::get<0>(fitness(*best)))) {
        throw CannotGrow(absl::StrCat("the kernel does not show where it has the stride of ",
                                      old_.views[id].name));
      }
      if (best != summand.factors.end()) set(*best, *refitted(summand, *best, before, after));
    }
  }

  // A number that lies at the end of what grows is its size, and grows with it.
  void follow_size(const Comparison& comparison) {
    const int64_t gained = gain(sum_of(comparison.difference));
    if (gained == 0) return;
    const Form form = scaled(comparison.difference, {.times = gained > 0 ? 1 : -1});
    const Sum sum = sum_of(form);
    Sum growing = sum;
    std::erase_if(growing, [&](const auto& entry) { return gain(Sum{entry}) <= 0; });
    const std::optional<int64_t> top = tops_.of(growing);
    const Summand& size = *std::ranges::min_element(form, {}, [](const Summand& summand) {
      return summand.atom == kNone ? summand.times : std::numeric_limits<int64_t>::max();
    });
    if (!top || size.atom != kNone || size.times >= 0) return;
    const int64_t number = -number_in(sum);
    const int64_t step = std::ranges::max(growing | std::views::values);
    const int64_t end = capped_sum(tops_.of(without(sum, kNone)).value_or(*top), step);
    std::optional<Operand> best;
    for (const Operand& factor : size.factors) {
      const bool is_whole = ttir::Wide{gained} * factor.value % size.times == 0;
      if (is_whole && factor.value > 1 && (!best || factor.value > best->value)) best = factor;
    }
    if (!best) return;
    // A scalar may also be a size that leaves out some rows, or has some to spare.
    const bool is_near = is_scalar(*old_.kernel, *best) && comparison.is_of_order &&
                         number >= *top / 2 && number / 2 <= end;
    if (!is_near && (number < *top || number > end)) return;
    const ttir::Wide more = ttir::Wide{std::abs(gained)} * best->value / -size.times;
    set(*best, capped_sum(best->value, static_cast<int64_t>(more)));
  }

  bool interleave(ViewId a, ViewId b) const {
    const ttir::View& one = old_.views[a];
    const ttir::View& other = old_.views[b];
    const int64_t ahead = other.offset_bytes - one.offset_bytes;
    if (one.storage != other.storage || ahead >= one.span_bytes() || -ahead >= other.span_bytes()) {
      return false;
    }
    // Where a stride grows, so would the distance between them, unless they share their rows.
    for (size_t axis = 0; axis < one.shape.size(); ++axis) {
      const bool is_inner =
          one.shape[axis] != new_.views[a].shape[axis] && !is_outermost(one, axis);
      if (is_inner && std::abs(ahead) >= one.strides[axis] * one.element.bytes()) return false;
    }
    return true;
  }

  // Each view that grew gets a storage of its own, with those that interleave with it.
  void part_storages() {
    std::set<ViewId> touched;
    for (const Access& access : flow_.accesses) touched.insert(access.view);
    for (const Facts& facts : guesses_.stated().facts) {
      if (facts.reserved_rows > 0) touched.insert(facts.view);
    }
    for (const ViewId first : touched) {
      if (!has_grown(first) || new_.views[first].storage != old_.views[first].storage) continue;
      const auto storage = static_cast<ttir::StorageId>(new_.storages.size());
      const uint64_t misalignment = old_.storages[old_.views[first].storage].address % 4096;
      ttir::Storage parted{kFirstGrownAddress + (uint64_t{2} * kMostGrownBytes * storage) +
                           misalignment};
      for (const ViewId id : touched) {
        ttir::View& view = new_.views[id];
        if (view.storage != old_.views[id].storage || !interleave(first, id)) continue;
        if (flow_.steering.contains(id) && !has_grown(id)) {
          throw CannotGrow(absl::StrCat(view.name, " lies inside ", old_.views[first].name));
        }
        view.storage = storage;
        parted.bytes = std::max(parted.bytes, view.offset_bytes + view.span_bytes());
      }
      new_.storages.push_back(parted);
    }
  }

  void repoint(ViewId id) {
    const ttir::View& table = old_.views[id];
    ttir::Storage& storage = new_.storages[table.storage];
    const auto copy =
        std::make_shared<std::vector<std::byte>>(storage.data, storage.data + storage.bytes);
    for (const int64_t offset_bytes : offsets_of(table)) {
      const auto address = static_cast<uint64_t>(value_at(old_, id, offset_bytes));
      const ViewId view = view_at(old_, address);
      if (view == kNone) continue;
      const uint64_t moved = address - old_.address_of(view) + new_.address_of(view);
      std::memcpy(copy->data() + table.offset_bytes + offset_bytes, &moved, sizeof moved);
    }
    storage.data = copy->data();
    // A storage does not own its data, but it does own this.
    storage.fill = [copy](int64_t, std::span<std::byte>) {};
  }

  void edit_kernel() {
    if (changed_.empty()) return;
    auto kernel = std::make_shared<ttir::Kernel>(*old_.kernel);
    const ttir::BlockId entry = kernel->body.front();
    for (const auto& place : changed_) {
      const auto op = static_cast<ttir::OpId>(kernel->ops.size());
      const auto value = static_cast<ttir::ValueId>(kernel->values.size());
      const ttir::Type type =
          kernel->type(std::exchange(kernel->ops[place.first].operands[place.second], value));
      const int64_t number = edits_.at(place);
      kernel->values.push_back({type, op, entry});
      kernel->ops.push_back(
          {.code = ttir::Code::kConstant,
           .name = "arith.constant",
           .results = {value},
           .attributes = {{"value", type.shape.empty() ? absl::StrCat(number)
                                                       : absl::StrCat("dense<", number, ">")}},
           .block = entry,
           .lines = kernel->ops[place.first].lines});
      kernel->blocks[entry].ops.insert(kernel->blocks[entry].ops.begin(), op);
    }
    new_.kernel = std::move(kernel);
  }

  // How far the axes outside this one take any access.
  int64_t outer_reach(ViewId id, size_t axis) const {
    const ttir::View& view = new_.views[id];
    int64_t furthest = 0;
    for (const Access& access : flow_.accesses) {
      int64_t reach = 0;
      for (const auto& [along, index] : access.subscripts) {
        const int64_t stride = view.strides[along.view == id ? along.axes.back() : axis];
        if (stride <= view.strides[axis]) continue;
        reach += std::clamp(tops_.of(sum_of(index)).value_or(0), 0L, along.size(old_) - 1) * stride;
      }
      furthest = std::max(furthest, reach);
    }
    return furthest;
  }

  std::vector<Top> find_tops() const {
    std::vector<Top> tops;
    for (ViewId id = 0; id < std::ssize(old_.views); ++id) {
      const ttir::View& view = new_.views[id];
      for (size_t axis = 0; axis < view.shape.size(); ++axis) {
        const int64_t gained = view.shape[axis] - old_.views[id].shape[axis];
        if (gained == 0) continue;
        // A size that left out some rows leaves out as many now.
        const int64_t elements = outer_reach(id, axis) + (gained * view.strides[axis]);
        tops.push_back({id, axis, elements * view.element.bytes()});
      }
    }
    return tops;
  }

  const ttir::Launch& old_;
  const Flow& flow_;
  const Guesses& guesses_;
  const Growth& growth_;
  const Tops tops_;
  ttir::Launch new_;
  std::map<std::pair<AtomId, bool>, int64_t> gains_;
  std::map<std::pair<ttir::OpId, size_t>, int64_t> edits_;
  std::set<std::pair<ttir::OpId, size_t>> changed_;
};

}  // namespace

Grown resized(const ttir::Launch& launch, const Flow& flow, const Guesses& guesses,
              const Growth& growth) {
  return Resizer(launch, flow, guesses, growth).result();
}

}  // namespace kvproof::proofs::triton::guessing
