#include "proofs/triton/guessing/guesses.h"

#include <algorithm>
#include <limits>

#include "proofs/triton/guessing/stated.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton::guessing {
namespace {

// A relation names each of them.
constexpr int64_t kMostCellsOfRecords = 256;

int64_t most_by(const Bound& bound, const ttir::Launch& launch) {
  return capped_sum(bound.room.size(launch), -bound.margin) / bound.cells.begin()->second;
}

void widen(std::optional<Steps>& range, int64_t value) {
  range = range ? Steps{std::min(range->least, value), std::max(range->most, value)}
                : Steps{value, value};
}

// None if a row falls somewhere.
std::optional<Steps> steps_of(const std::vector<Cell>& cells) {
  std::optional<Steps> steps;
  for (size_t at = 1; at < cells.size(); ++at) {
    const std::vector<int64_t>& before = cells[at - 1].index;
    if (!std::equal(before.begin(), before.end() - 1, cells[at].index.begin())) continue;
    const int64_t step = capped_sum(cells[at].value, capped_product(cells[at - 1].value, -1));
    if (step < 0) return {};
    if (cells[at].index.back() == before.back() + 1) widen(steps, step);
  }
  return steps.value_or(Steps{0, kLongestContext});
}

}  // namespace

int64_t most_of_type(const ttir::View& view) {
  if (view.dtype == "bool") return 1;
  const int bits = 8 * view.element.bytes() - (view.is_signed ? 1 : 0);
  return bits >= 63 ? std::numeric_limits<int64_t>::max() : (int64_t{1} << bits) - 1;
}

Guesses::Guesses(const Claim& stated, const Flow& flow, const Captured& captured)
    : stated_(stated), launch_(stated.launch), flow_(flow), captured_(captured) {
  const Bounds bounds = bounds_of(launch_, flow, seen_tops(launch_, flow, captured));
  for (const ViewId view : unstated(stated, flow)) guess(view, bounds);
  relate_by_data(relate_by_kernel(bounds));
}

bool Guesses::indexes(ViewId view, Indexed what) const {
  return std::ranges::any_of(all_.at(view).bounds, [&](const Bound& bound) {
    return what_is_indexed(launch_, flow_, view, bound) == what;
  });
}

// None if the cell may be in any column of its view.
std::optional<int64_t> Guesses::column_of(AtomId id) const {
  const Atom& cell = flow_.atoms[id];
  const ttir::View& view = launch_.views[cell.view];
  if (view.shape.size() < 2 || view.shape.back() == 1) return {};
  return as_number(index_of(view, cell.parts[0]).back());
}

// Whether the kernel compares its cells with anything.
bool Guesses::is_tested(ViewId view) const { return flow_.compared.contains(view); }

// Whether the kernel reads a cell and the next, as it does of offsets that end each other's rows.
bool Guesses::is_stepped(ViewId view) const {
  std::set<Sum> places;
  for (const Access& access : flow_.accesses) {
    if (access.view != view || access.subscripts.empty()) continue;
    places.insert(sum_of(access.subscripts.back().index));
  }
  return std::ranges::any_of(places, [&](const Sum& place) {
    return !without(place, kNone).empty() && places.contains(plus(place, {{kNone, 1}}, 1));
  });
}

// Whether a `while` compares its cells, as a binary search does.
bool Guesses::is_searched(ViewId view) const {
  const ttir::Kernel& kernel = *launch_.kernel;
  return is_tested(view) && std::ranges::any_of(flow_.accesses, [&](const Access& access) {
           const ttir::OpId parent = kernel.blocks[kernel.ops[access.op].block].parent;
           return access.view == view && parent != kNone &&
                  kernel.ops[parent].code == ttir::Code::kWhile;
         });
}

void Guesses::guess(ViewId id, const Bounds& bounds) {
  Guess& guess = all_[id];
  const ttir::View& view = launch_.views[id];
  if (flow_.fixed.contains(id)) {
    guess.role = Role::kFixed;
    return;
  }
  if (guess_records(id, bounds, guess)) return;
  bool is_amount = false;
  bool is_explained = !flow_.in_addresses.contains(id) || flow_.in_remainders.contains(id) ||
                      flow_.in_divisors.contains(id) || flow_.compared.contains(id);
  for (const Bound& bound : bounds.upper) {
    const bool only_adds = std::ranges::all_of(bound.cells, [](auto at) { return at.second > 0; });
    for (const auto& entry : bound.cells) {
      if (view_of(entry.first) != id) continue;
      const bool is_of_pool = what_is_indexed(launch_, flow_, id, bound) == Indexed::kPool;
      is_explained = true;
      is_amount = is_amount || (bound.use != Use::kIndex && !is_of_pool);
      if (!only_adds) continue;
      guess.bounds.push_back(bound);
      guess.bounds.back().cells = {entry};
      if (bound.use != Use::kIndex) guess.bounds.back().is_coarse = true;
    }
  }
  const std::vector<Cell>& cells = captured_.cells(id);
  const bool starts_at_zero = cells.size() > 1 && cells.front().value == 0;
  const bool may_rise = is_stepped(id) ? is_amount || guess.bounds.empty() || starts_at_zero
                                       : is_amount && bounds.offsets.contains(id) && starts_at_zero;
  if (!view.shape.empty() && (may_rise || is_searched(id))) guess.steps = steps_of(cells);
  const bool is_index = !is_amount && !guess.steps && !guess.bounds.empty();
  if (is_index) {
    const bool is_of_pool = indexes(id, Indexed::kPool) && !indexes(id, Indexed::kPositions);
    guess.role = is_of_pool ? Role::kPoolIndex : Role::kIndex;
  }
  fit_range(id, guess);
  const bool is_binary = !guess.seen || (guess.seen->least >= 0 && guess.seen->most <= 1);
  if (guess.bounds.empty() && view.element.bytes() == 1 && is_binary) {
    guess.role = Role::kFlag;
  } else if (!is_explained && !guess.steps && has_data(launch_, id)) {
    guess.role = Role::kFixed;
  } else if (is_index && guess.bounds.empty()) {
    guess.role = Role::kAmount;
  }
  if (guess.role == Role::kPoolIndex) spare_reserved_rows(guess);
  if (guess.role <= Role::kIndex && flow_.in_written_addresses.contains(id))
    find_repeats(id, guess);
}

// A table whose columns mean different things, such as a block and a count.
bool Guesses::guess_records(ViewId id, const Bounds& bounds, Guess& guess) const {
  const ttir::View& view = launch_.views[id];
  if (!has_data(launch_, id) || view.elements() > kMostCellsOfRecords) return false;
  Guess records{.role = Role::kPoolIndex};
  for (const Bound& bound : bounds.upper) {
    const AtomId cell = bound.cells.begin()->first;
    if (bound.use != Use::kIndex || view_of(cell) != id || !column_of(cell) ||
        most_by(bound, launch_) < 0 ||
        what_is_indexed(launch_, flow_, id, bound) != Indexed::kPool) {
      continue;
    }
    records.columns.insert(*column_of(cell));
    records.bounds.push_back(bound);
  }
  const auto is_of_other_column = [&](const Cell& cell) {
    return !records.columns.contains(cell.index.back());
  };
  if (records.columns.empty() || std::ranges::none_of(captured_.cells(id), is_of_other_column))
    return false;
  guess = std::move(records);
  return true;
}

void Guesses::fit_range(ViewId id, Guess& guess) const {
  const std::vector<Cell>& cells = captured_.cells(id);
  const auto misfits = [&](const Bound& bound) {
    return std::ranges::count_if(
        cells, [most = most_by(bound, launch_)](const Cell& cell) { return cell.value > most; });
  };
  const bool is_index = guess.role <= Role::kIndex;
  for (Bound& bound : guess.bounds) {
    // The last of rising offsets starts no row, and may lie at the very end.
    if (guess.steps && misfits(bound) > 0) bound.margin = std::min(bound.margin, 0L);
    // One that is added to a pool's index may be the mistake, so it does not move the range. Nor
    // does more that is taken away, which is most often a window or the start of some lanes.
    if (bound.shift >= -1 && (guess.role != Role::kPoolIndex || std::abs(bound.shift) != 1))
      continue;
    guess.is_shifted = true;
    Bound unshifted = bound;
    unshifted.margin -= bound.shift;
    unshifted.shift = 0;
    if (misfits(unshifted) == 0) bound = unshifted;
  }
  // An index may name nothing in some cells. Any other bound that the data breaks was misread.
  int64_t allowed = 0;
  if (is_index) allowed = misfits(std::ranges::min(guess.bounds, {}, misfits));
  if (allowed == std::ssize(cells) && !is_tested(id)) allowed = 0;
  std::erase_if(guess.bounds, [&](const Bound& bound) {
    return misfits(bound) > allowed || most_by(bound, launch_) < 0;
  });
  for (const Bound& bound : guess.bounds) {
    const auto fits = [&](const Cell& cell) {
      return cell.value < 0 || cell.value >= -bound.shift;
    };
    if (std::ranges::all_of(cells, fits)) guess.least = std::max(guess.least, -bound.shift);
  }

  const int64_t top = most(id, launch_).value_or(std::numeric_limits<int64_t>::max());
  std::set<int64_t> outside;
  for (const Cell& cell : cells) {
    if (cell.value >= guess.least && cell.value <= top) {
      widen(guess.seen, cell.value);
    } else {
      outside.insert(cell.value);
    }
  }
  if (outside.empty()) return;
  if (!is_index || guess.bounds.empty()) {
    guess.least = *outside.begin();
    for (const int64_t value : outside) widen(guess.seen, value);
    return;
  }
  // An index that names nothing is padding if the kernel looks for such, or may write by it.
  // Otherwise it is garbage in a cell that the kernel loads and does not use.
  const bool may_write = !captured_.has_passed() && flow_.in_written_addresses.contains(id);
  if ((is_tested(id) || may_write) && (outside.size() == 1 || outside.contains(-1))) {
    guess.pad = outside.size() == 1 ? *outside.begin() : -1;
  }
  guess.has_garbage = !guess.pad || outside.size() > 1;
}

// Unless the data names them, in which case it is for the kernel to skip them.
void Guesses::spare_reserved_rows(Guess& guess) const {
  for (const Facts& facts : stated_.facts) {
    const ttir::View& pool = launch_.views[facts.view];
    if (facts.reserved_rows == 0 || pool.shape.empty() || pool.shape[0] == 0) continue;
    for (const Bound& bound : guess.bounds) {
      if (!may_overlap(pool, launch_.views[bound.target])) continue;
      const int64_t values = capped_product(facts.reserved_rows, bound.room.size(launch_));
      const int64_t first = (values - 1) / pool.shape[0] + 1;
      if (!guess.seen || guess.seen->least >= first) guess.least = std::max(guess.least, first);
    }
  }
}

void Guesses::find_repeats(ViewId id, Guess& guess) const {
  std::set<int64_t> values;
  std::set<int64_t> repeated;
  for (const Cell& cell : captured_.cells(id)) {
    const bool names_row =
        guess.seen && cell.value >= guess.seen->least && cell.value <= guess.seen->most;
    if (names_row && !values.insert(cell.value).second) repeated.insert(cell.value);
  }
  const bool may_have_sink = guess.role == Role::kPoolIndex || is_tested(id);
  if (repeated == std::set<int64_t>{0} && !guess.pad && may_have_sink) {
    guess.pad = 0;
    guess.pad_is_sink = true;
    guess.least = 1;
    repeated.clear();
  }
  guess.distinct = repeated.empty();
}

std::optional<int64_t> Guesses::most(ViewId view, const ttir::Launch& sized) const {
  if (!all_.contains(view) || all_.at(view).bounds.empty()) return {};
  int64_t least = most_of_type(sized.views[view]);
  for (const Bound& bound : all_.at(view).bounds) least = std::min(least, most_by(bound, sized));
  return least;
}

// One that is compared with a pool's index may be the pool's size.
int64_t Guesses::most_unbounded(ViewId id, const ttir::Launch& sized) const {
  const Guess& guess = all_.at(id);
  if (guess.role == Role::kFlag) return 1;
  int64_t found = std::max(kLongestContext, guess.seen ? guess.seen->most : 0);
  for (const Comparison& comparison : flow_.comparisons) {
    std::set<ViewId> views;
    for (const Summand& summand : comparison.difference) {
      if (flow_.atoms.is(summand.atom, Kind::kCell)) views.insert(view_of(summand.atom));
    }
    for (const ViewId other : views) {
      if (!views.contains(id) || !has_role(other, Role::kPoolIndex)) continue;
      found = std::max(found, most(other, sized).value_or(0) + 1);
    }
  }
  return found;
}

Facts Guesses::facts(ViewId id, const ttir::Launch& sized, Width width) const {
  const Guess& guess = all_.at(id);
  const ttir::View& view = sized.views[id];
  Facts facts{.view = id, .pad = guess.pad, .pad_is_sink = guess.pad_is_sink, .is_guessed = true};
  const Width pins = guess.role == Role::kFixed       ? Width::kWide
                     : guess.role == Role::kPoolIndex ? Width::kExact
                                                      : Width::kPinned;
  facts.as_is = width >= pins && has_data(sized, id);
  if (facts.as_is) return facts;

  const std::optional<int64_t> bounded = most(id, sized);
  if (!guess.columns.empty()) {
    facts.relations = {free_in_columns(launch_, id, guess.columns, bounded.value()).relation};
    return facts;
  }
  facts.least = guess.least;
  facts.most = std::min(bounded ? *bounded : most_unbounded(id, sized), most_of_type(view));
  // A pad that lies past the end stays there.
  if (bounded && guess.pad > most(id, launch_) && guess.pad <= bounded) {
    facts.pad = *guess.pad + *bounded - *most(id, launch_);
  }
  facts.distinct = guess.distinct;
  if (facts.distinct && !facts.pad && view.elements() - 1 > *facts.most - *facts.least) {
    // A table with more cells than there are rows must fill the rest with something.
    facts.pad = (*facts.least)++;
    facts.pad_is_sink = true;
  }
  if (guess.steps) facts.rising = Steps{0, *facts.most - *facts.least};
  const bool has_own_shape = view.shape == launch_.views[id].shape;
  const bool is_narrow = width >= Width::kRelated && guess.role != Role::kPoolIndex;
  // A range that a shape gives is never cut down: what fails in it would only be hidden.
  const bool is_cut = width >= Width::kSeen && !bounded;
  if (is_narrow && guess.steps) {
    facts.rising = {std::min(guess.steps->least, 1L),
                    is_cut || width >= pins ? guess.steps->most : *facts.most - *facts.least};
  }
  if (is_narrow && guess.seen && guess.role != Role::kFlag) {
    if (guess.role == Role::kAmount)
      facts.least = std::max(guess.least, std::min(guess.seen->least, 1L));
    if (is_cut && !guess.steps) facts.most = guess.seen->most;
    if (is_cut && guess.steps && has_own_shape) {
      const int64_t unread = view.elements() - std::ssize(captured_.cells(id));
      const int64_t last = capped_sum(guess.seen->most, capped_product(unread, guess.steps->most));
      facts.most = std::min(*facts.most, last);
    }
    // It grew with a pool, and so has no data to be pinned to.
    if (width >= pins)
      std::tie(facts.least, facts.most) = std::pair(guess.seen->least, guess.seen->most);
  }
  if (width >= Width::kRelated && guess.pad && facts.pad == guess.pad && has_own_shape) {
    if (auto padded = padded_as_captured(launch_, id, *guess.pad)) {
      facts.relations.push_back(std::move(padded->relation));
    }
  }
  return facts;
}

bool Guesses::is_tie(const Relation& relation) const {
  const Algebra for_covers;
  return std::ranges::any_of(relation.reads, [&](const Relation::Read& read) {
    const auto pins_it = [&](const Facts& facts) {
      return facts.as_is && covers(launch_.views[facts.view], launch_.views[read.view]);
    };
    return !all_.contains(read.view) && std::ranges::none_of(stated_.facts, pins_it);
  });
}

Claim Guesses::claim(const ttir::Launch& sized, Width width, Tied tied) const {
  std::map<ViewId, Facts> guessed;
  for (const auto& [view, guess] : all_) guessed[view] = facts(view, sized, width);
  for (const Law& law : laws_) {
    if (width < law.from) continue;
    auto [anchor, relation] = law.at(sized);
    if (tied == Tied::kNo && is_tie(relation)) continue;
    bool has_guessed = false;
    bool has_free = false;
    bool has_pinned = false;
    for (const Relation::Read& read : relation.reads) {
      const bool is_guessed = all_.contains(read.view);
      has_guessed = has_guessed || is_guessed;
      (is_guessed && guessed.at(read.view).as_is ? has_pinned : has_free) = true;
    }
    if (!has_guessed || !has_free || (has_pinned && !law.holds_of_all_cells)) continue;
    std::vector<Relation>& relations =
        guessed.try_emplace(anchor, Facts{.view = anchor, .is_guessed = true})
            .first->second.relations;
    if (std::ranges::count(relations, relation.words, &Relation::words) == 0) {
      relations.push_back(std::move(relation));
    }
  }
  Claim claim{sized, stated_.facts};
  for (auto& [view, facts] : guessed) claim.facts.push_back(std::move(facts));
  return claim;
}

}  // namespace kvproof::proofs::triton::guessing
