#include "proofs/triton/guessing/bounds.h"

#include <algorithm>
#include <numeric>

#include "proofs/triton/guessing/reader.h"

namespace kvproof::proofs::triton::guessing {
namespace {

constexpr int kMostSubstitutions = 200;

Sum atoms_in(const Sum& sum) { return without(sum, kNone); }

int64_t rounded_down(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

class BoundFinder {
 public:
  BoundFinder(const ttir::Launch& launch, const Flow& flow, const Tops& tops)
      : launch_(launch), atoms_(flow.atoms), tops_(tops) {}

  void read(const Access& access) {
    access_ = &access;
    for (const Subscript& subscript : access.subscripts) {
      substitutions_ = 0;
      const Subscript meant = as_meant(subscript);
      explain(sum_of(meant.index), {meant.along});
      note_difference(sum_of(meant.index));
    }
  }

  // A difference of cells, such as a length, is seldom meant to be negative.
  void note_difference(const Sum& sum) {
    Sum cells;
    for (const auto& [atom, times] : sum) {
      if (atom == kNone || atoms_.is(atom, Kind::kCell)) {
        cells[atom] = times;
      } else if (times < 0 || atoms_.has_cell(atom)) {
        return;
      }
    }
    const bool subtracts = std::ranges::any_of(cells, [](auto entry) { return entry.second < 0; });
    if (subtracts && !atoms_in(cells).empty()) found.not_negative.insert(cells);
  }

  Bounds found;

 private:
  // An index whose stride is none of the view's is taken to be meant for the view's rows.
  Subscript as_meant(const Subscript& subscript) const {
    const auto [lead, times] = leader(sum_of(subscript.index));
    const ttir::View& view = launch_.views[subscript.along.view];
    if (!atoms_.has_cell(lead) || times <= 1 || view.shape.size() < 2) return subscript;
    const size_t outer = subscript.along.axes.front();
    const int64_t row_steps = subscript.along.size(launch_) / std::max(view.shape[outer], 1L);
    const std::vector<Operand>& factors = subscript.index.front().factors;
    const bool skips_rows = subscript.index.size() == 1 && row_steps == 1 && factors.size() == 1 &&
                            is_scalar(*launch_.kernel, factors[0]);
    const bool splits_rows = row_steps > times && row_steps % times != 0;
    if (!skips_rows && !splits_rows) return subscript;
    return {{subscript.along.view, {outer}}, {{lead, 1}}};
  }

  // The atom with the widest steps.
  static std::pair<AtomId, int64_t> leader(const Sum& sum) {
    std::pair<AtomId, int64_t> widest = {kNone, 0};
    for (const auto& [atom, times] : atoms_in(sum)) {
      if (times > widest.second) widest = {atom, times};
    }
    return widest;
  }

  // Whether a guard holds an atom below a cell.
  bool ends(const Sum& guard, AtomId atom) const {
    return guard.contains(atom) && guard.at(atom) > 0 &&
           std::ranges::any_of(guard, [&](const auto& entry) {
             return entry.second < 0 && atoms_.has_cell(entry.first);
           });
  }

  bool is_counted(AtomId atom) const {
    return std::ranges::any_of(access_->guards,
                               [&](const Sum& guard) { return ends(guard, atom); });
  }

  // Without what is zero at this launch, and with `cell % size` taken for a guard of the cell.
  Sum simplified(const Sum& sum, const Room& room) const {
    Sum simple;
    for (const auto& [id, times] : sum) {
      if (id != kNone && !atoms_.has_cell(id) && tops_.of(id) == 0 && !is_counted(id)) continue;
      const bool wraps_once = atoms_.is(id, Kind::kRemainder) &&
                              capped_product(atoms_[id].number, times) == room.size(launch_) &&
                              room.along.view != kNone && room.along.axes.front() == 0;
      const Sum dividend = wraps_once ? atoms_in(sum_of(atoms_[id].parts[0])) : Sum{};
      const bool is_guard = dividend.size() == 1 &&
                            atoms_.is(leader(dividend).first, Kind::kCell) &&
                            tops_.of(dividend).value_or(0) < atoms_[id].number;
      simple = plus(simple, is_guard ? dividend : Sum{{id, 1}}, times);
    }
    return simple;
  }

  bool has_remainder() const {
    return std::ranges::any_of(access_->subscripts, [&](const Subscript& subscript) {
      return std::ranges::any_of(subscript.index, [&](const Summand& summand) {
        return atoms_.is(summand.atom, Kind::kRemainder) && atoms_.has_cell(summand.atom);
      });
    });
  }

  // Whether the rest of a sum stays inside one step of its leader.
  bool leads_alone(AtomId lead, int64_t times, const Sum& rest) const {
    const std::optional<int64_t> top = tops_.of(rest);
    if (times == 1) return !atoms_.has_cell(rest) && top == 0;
    if (is_counted(lead) && !rest.empty()) return false;
    return std::ranges::none_of(rest, [&](const auto& entry) {
      return atoms_.is(entry.first, Kind::kCell) && tops_.of(Sum{entry}).value_or(times) >= times;
    });
  }

  void explain(const Sum& whole, Room room) {
    const Sum sum = simplified(whole, room);
    const auto [lead, times] = leader(sum);
    if (lead == kNone) return;
    const Sum rest = without(atoms_in(sum), lead);
    const Atom& atom = atoms_[lead];
    const bool can_lead = atom.kind == Kind::kCell || atom.kind == Kind::kQuotient ||
                          (atom.kind == Kind::kProgram && times > 1);
    if (!can_lead || !leads_alone(lead, times, rest)) return add_up(sum, room);
    if (atoms_.has_cell(rest) ||
        std::ranges::any_of(rest, [&](const auto& entry) { return is_counted(entry.first); })) {
      explain(rest, {.steps = times});
    }
    const int64_t shift = rounded_down(number_in(sum), times);
    room.spread = capped_product(room.spread, times);
    if (atom.kind == Kind::kQuotient) {
      room.shared = capped_product(room.shared, atom.number);
      const Sum shifted = {{kNone, capped_product(shift, atom.number)}};
      for (const Form& dividend : atoms_.alternatives(atom.parts[0])) {
        explain(plus(sum_of(dividend), shifted, 1), room);
      }
    } else if (atom.kind == Kind::kCell) {
      const bool is_coarse =
          room.shared > 1 && launch_.kernel->ops[access_->op].writes() && !has_remainder();
      found.upper.push_back(
          {{{lead, 1}}, 1 + shift, room, access_->view, Use::kIndex, kNone, shift, is_coarse});
    }
  }

  void add_up(const Sum& sum, const Room& room) {
    std::set<ViewId> starts;
    for (const auto& [atom, times] : sum) {
      if (atoms_.is(atom, Kind::kCell) && times > 0) starts.insert(atoms_[atom].view);
    }
    const ViewId start = starts.size() == 1 ? *starts.begin() : kNone;
    found.offsets.merge(starts);
    substitute(sum, {room, std::max(number_in(sum), 0L), leader(sum).second, start});
  }

  struct Substitution {
    Room room;
    int64_t written_margin;  // What the index itself adds.
    int64_t widest;
    ViewId start;
    bool is_ended = false;  // By a cell.
    std::set<const Sum*> used_guards = {};
  };

  // Puts its top in the place of each atom, until only cells are left.
  void substitute(const Sum& sum, Substitution state) {
    if (++substitutions_ > kMostSubstitutions) return;
    const auto open = std::find_if(sum.rbegin(), sum.rend(), [&](const auto& entry) {
      return entry.first != kNone && !atoms_.is(entry.first, Kind::kCell);
    });
    if (open == sum.rend()) {
      // A mask or a tile that runs past a length is no reason to think that length smaller.
      int64_t margin = capped_sum(number_in(sum), 1);
      if (state.is_ended) margin = std::min(margin, state.written_margin);
      // A cell that counts more than the index's widest step came in twice, by two guards.
      const int64_t times = leader(sum).second;
      if (times == 0 || times > capped_product(state.widest, state.room.shared)) return;
      return found.upper.push_back({atoms_in(sum), margin, state.room, access_->view,
                                    state.is_ended ? Use::kLength : Use::kStart, state.start});
    }
    const auto [id, times] = *open;
    bool is_guarded = false;
    for (const Sum& guard : access_->guards) {
      if (!ends(guard, id) || times <= 0 || times % guard.at(id) != 0 ||
          state.used_guards.contains(&guard)) {
        continue;
      }
      is_guarded = true;
      Substitution next = state;
      next.is_ended = true;
      next.used_guards.insert(&guard);
      substitute(plus(sum, guard, -times / guard.at(id)), next);
    }
    if (is_guarded) return;
    const Atom& atom = atoms_[id];
    const Sum rest = without(sum, id);
    const auto part = [&](size_t at) { return sum_of(atom.parts[at]); };
    if (atom.kind == Kind::kCounter && times < 0) {
      substitute(plus(rest, part(0), times), state);
    } else if (atom.kind == Kind::kCounter && atoms_.has_cell(part(1))) {
      state.is_ended = true;
      substitute(plus(rest, plus(part(1), {{kNone, 1}}, -1), times), state);
    } else if (atom.kind == Kind::kLeast || atom.kind == Kind::kEither) {
      for (const size_t at : {0, 1}) substitute(plus(rest, part(at), times), state);
    } else if (atom.kind == Kind::kQuotient && atoms_.has_cell(id)) {
      // All else is counted in the dividend's units, where that is needed.
      const int64_t scale = atom.number / std::gcd(times, atom.number);
      state.room.shared = capped_product(state.room.shared, scale);
      state.written_margin = capped_product(state.written_margin, scale);
      substitute(plus(plus({}, rest, scale), part(0), times / (atom.number / scale)), state);
    } else if (atom.kind != Kind::kUnknown) {
      substitute(plus(rest, {{kNone, 1}}, times > 0 ? reach_of(id, times) : 0), state);
    }
  }

  int64_t reach_of(AtomId id, int64_t times) const {
    int64_t top = tops_.of(id).value_or(0);
    for (const Sum& guard : access_->guards) {
      if (atoms_in(guard) == Sum{{id, 1}}) top = std::min(top, -number_in(guard));
    }
    return capped_product(top, times);
  }

  const ttir::Launch& launch_;
  const Atoms& atoms_;
  const Tops& tops_;
  const Access* access_ = nullptr;
  int substitutions_ = 0;
};

}  // namespace

Bounds bounds_of(const ttir::Launch& launch, const Flow& flow, const Tops& tops) {
  BoundFinder finder(launch, flow, tops);
  for (const Access& access : flow.accesses) finder.read(access);
  for (const Sum& difference : flow.differences) finder.note_difference(difference);
  std::vector<Bound>& all = finder.found.upper;
  const auto key = [](const Bound& bound) {
    const Room& room = bound.room;
    return std::tie(bound.cells, bound.margin, bound.target, bound.use, bound.is_coarse,
                    room.along.axes, room.steps, room.spread, room.shared);
  };
  std::ranges::sort(all, {}, key);
  all.erase(std::ranges::unique(all, {}, key).begin(), all.end());
  return std::move(finder.found);
}

}  // namespace kvproof::proofs::triton::guessing
