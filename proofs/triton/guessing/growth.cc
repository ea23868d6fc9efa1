#include "proofs/triton/guessing/growth.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "proofs/triton/guessing/pools.h"

namespace kvproof::proofs::triton::guessing {
namespace {

constexpr int64_t kPoolElements = int64_t{1} << 32;
// A pool this much smaller than another with the same index, such as its scales, only follows it.
constexpr int64_t kWidestRatio = 8;
constexpr int64_t kMostOf32Bits = (int64_t{1} << 31) - 1;
constexpr int64_t kLargestBatch = 65'535;
// No batch of whole sequences is much larger, so past it none need make a tensor huge.
constexpr int64_t kUsualSequences = 4'096;
constexpr int64_t kSmallestGrownBatch = 256;
// A longer axis is a context or a vocabulary.
constexpr int64_t kWidestHiddenRow = 65'536;

int64_t span_elements(const ttir::View& view) { return view.span_bytes() / view.element.bytes(); }

// Whether the launch as captured may already have a deployment's context in each of its rows.
bool has_context(const ttir::View& view, size_t rows_axis) {
  const bool is_table = view.element.format == ttir::Format::kInteger && view.element.bits > 16;
  return is_table || std::ranges::any_of(axes_inwards(view), [&](size_t axis) {
           return axis != rows_axis && view.shape[axis] > kWidestHiddenRow;
         });
}

}  // namespace

Plan Planner::plan(Growth growth) const {
  Grown grown = resized(launch_, flow_, guesses_, growth);
  return {std::move(growth), std::move(grown)};
}

std::set<ViewId> Planner::pools_of(ViewId index) const {
  std::set<ViewId> pools;
  if (!guesses_.has_role(index, Role::kPoolIndex)) return pools;
  for (const Bound& bound : guesses_.all().at(index).bounds) {
    if (what_is_indexed(launch_, flow_, index, bound) == Indexed::kPool) pools.insert(bound.target);
  }
  return pools;
}

std::set<ViewId> Planner::pool_views() const {
  std::set<ViewId> pools;
  for (const auto& [index, guess] : guesses_.all()) pools.merge(pools_of(index));
  return pools;
}

// The indices that share a pool grow by one factor.
std::vector<std::set<ViewId>> Planner::families() const {
  std::vector<std::set<ViewId>> all;
  for (const auto& [index, guess] : guesses_.all()) {
    const std::set<ViewId> pools = pools_of(index);
    if (pools.empty()) continue;
    std::set<ViewId> joined = {index};
    std::erase_if(all, [&](const std::set<ViewId>& family) {
      const bool shares = std::ranges::any_of(family, [&](ViewId other) {
        return std::ranges::any_of(pools_of(other), [&](ViewId id) { return pools.contains(id); });
      });
      if (shares) joined.insert(family.begin(), family.end());
      return shares;
    });
    all.push_back(std::move(joined));
  }
  return all;
}

int64_t Planner::wanted_factor(const std::set<ViewId>& family) const {
  // Of each pool, the elements that its indices' range covers.
  std::vector<int64_t> sizes;
  int64_t allowed = kMostOf32Bits;
  for (const ViewId index : family) {
    const int64_t values = *guesses_.most(index, launch_) + 1;
    const int64_t top = std::min(most_of_type(launch_.views[index]), kMostOf32Bits - 1);
    allowed = std::min(allowed, (top + 1) / values);
    for (const Bound& bound : guesses_.all().at(index).bounds) {
      if (!pools_of(index).contains(bound.target) || bound.room.along.view == kNone) continue;
      const ttir::View& pool = launch_.views[bound.target];
      const size_t axis = bound.room.along.axes.front();
      const int64_t whole =
          is_outermost(pool, axis) ? pool.shape[axis] * pool.strides[axis] : span_elements(pool);
      const int64_t room = std::max(bound.room.size(launch_), values);
      sizes.push_back(std::max(static_cast<int64_t>(ttir::Wide{whole} * values / room), 1L));
    }
  }
  const int64_t largest = std::ranges::max(sizes);
  std::erase_if(sizes, [&](int64_t size) { return size * kWidestRatio < largest; });
  const int64_t smallest = std::ranges::min(sizes);
  return std::min(allowed, (kPoolElements + smallest - 1) / smallest);
}

std::optional<Plan> Planner::pools(std::vector<std::string>& notes) const {
  std::optional<Plan> best;
  for (const std::set<ViewId>& family : families()) {
    const Growth base = best ? best->growth : Growth{};
    std::string obstacle;
    const auto fits = [&](int64_t factor) {
      Growth growth = base;
      for (const ViewId index : family) {
        growth.cells[index] = (factor - 1) * (*guesses_.most(index, launch_) + 1);
      }
      try {
        best = plan(growth);
        return true;
      } catch (const CannotGrow& error) {
        obstacle = error.what();
        return false;
      }
    };
    int64_t too_much = wanted_factor(family);
    if (too_much <= 1 || fits(too_much)) continue;
    int64_t enough = 1;
    while (too_much - enough > 1) {
      const int64_t middle = enough + ((too_much - enough) / 2);
      (fits(middle) ? enough : too_much) = middle;
    }
    notes.push_back(
        absl::StrCat(launch_.views[*pools_of(*family.begin()).begin()].name,
                     enough == 1 ? " was not grown: " : " was grown no further: ", obstacle));
  }
  return best;
}

// Nobody has a tensor in which the longest context meets the largest batch.
bool Planner::is_plausible(const Plan& plan, bool limits_all) const {
  const ttir::Launch& sized = plan.grown.launch;
  const std::set<ViewId> pools = pool_views();
  for (const Top& top : plan.grown.tops) {
    const ttir::View& view = sized.views[top.view];
    const bool is_limited =
        limits_all || !is_outermost(view, top.axis) || has_context(view, top.axis);
    if (!pools.contains(top.view) && is_limited && span_elements(view) > kMostOf32Bits)
      return false;
  }
  return std::ranges::all_of(guesses_.all(), [&](const auto& entry) {
    const auto& [view, guess] = entry;
    return !guess.distinct || sized.views[view].shape == launch_.views[view].shape ||
           sized.views[view].elements() <= guesses_.most(view, sized).value_or(0) + 1;
  });
}

std::optional<Plan> Planner::with_context(const Growth& base) const {
  std::set<ViewId> lengths;
  for (const auto& [view, guess] : guesses_.all()) {
    const auto indexes = [&, id = view](Indexed what) { return guesses_.indexes(id, what); };
    // Offsets that also find a query's rows count the batch's tokens, and not a context's.
    const bool is_length =
        indexes(Indexed::kPositions) || (indexes(Indexed::kLists) && !indexes(Indexed::kRows));
    if (is_length && (guess.role == Role::kAmount || guess.role == Role::kIndex))
      lengths.insert(view);
  }
  for (int64_t tokens = kLongestContext; tokens >= kSmallestGrownBatch; tokens /= 2) {
    Growth growth = base;
    for (const ViewId view : lengths) {
      // A length may be the room's size, and an index is below it.
      const int64_t room =
          *guesses_.most(view, launch_) + (guesses_.has_role(view, Role::kIndex) ? 1 : 0);
      if (room < tokens) growth.cells[view] = tokens - room;
    }
    if (growth.cells == base.cells) return {};
    if (Plan next = plan(growth); is_plausible(next, false)) return next;
  }
  return {};
}

// Whether it is an index or an offset into what has a row for each request or token.
bool Planner::finds_rows_of_batch(ViewId view) const {
  const bool is_of_columns =
      std::ranges::any_of(guesses_.all().at(view).bounds, [&](const Bound& bound) {
        return bound.room.along.view != kNone &&
               !is_outermost(launch_.views[bound.target], bound.room.along.axes.front());
      });
  return !is_of_columns &&
         (guesses_.indexes(view, Indexed::kRows) || guesses_.indexes(view, Indexed::kLists));
}

Plan Planner::with_more_tokens(Growth base, int64_t more) const {
  for (const auto& [view, guess] : guesses_.all()) {
    if (guess.role == Role::kAmount && finds_rows_of_batch(view))
      base.cells.try_emplace(view, more);
  }
  return plan(std::move(base));
}

Growth Planner::to_rows(Growth growth, int64_t rows) const {
  int64_t most_gained = 0;
  for (const Access& access : flow_.accesses) {
    if (!guesses_.all().contains(access.view) || guesses_.has_role(access.view, Role::kFixed) ||
        access.subscripts.empty()) {
      continue;
    }
    const auto& [along, index] = access.subscripts.front();
    const Sum sum = without(sum_of(index), kNone);
    const ttir::View& view = launch_.views[access.view];
    if (sum.empty() || flow_.atoms.has_cell(sum) || along.axes.front() != 0) continue;
    const auto [widest, times] = *std::ranges::max_element(sum, {}, [&](const auto& entry) {
      return std::pair(entry.second, !flow_.atoms.is(entry.first, Kind::kLane));
    });
    AtomId counter = widest;
    int64_t counts_to_a_step = 1;
    if (const Atom& atom = flow_.atoms[counter]; atom.kind == Kind::kQuotient) {
      const Sum dividend = sum_of(atom.parts[0]);
      if (dividend.size() != 1 || dividend.begin()->second != 1) continue;
      counts_to_a_step = atom.number;
      counter = dividend.begin()->first;
    }
    const bool is_program = flow_.atoms.is(counter, Kind::kProgram);
    if (times <= 0 || view.elements() == 0 ||
        (!is_program && !flow_.atoms.is(counter, Kind::kCounter))) {
      continue;
    }
    const int64_t row_steps = along.size(launch_) / view.shape[0];
    int64_t steps = (rows - view.shape[0]) * row_steps / times;
    if (is_program) {
      // The second and third axes of a grid end at 65,535.
      const int64_t axis = flow_.atoms[counter].number;
      const int64_t most = (axis == 0 ? kMostOf32Bits : kLargestBatch) - launch_.grid.at(axis);
      steps = std::min(steps, most / counts_to_a_step);
    }
    if (steps <= 0) continue;
    int64_t& more = growth.counters.try_emplace(counter, steps * counts_to_a_step).first->second;
    more = std::min(more, steps * counts_to_a_step);
    most_gained = std::max(most_gained, steps * times / row_steps);
  }
  for (const auto& [view, guess] : guesses_.all()) {
    if (finds_rows_of_batch(view) && most_gained > 0) growth.cells.try_emplace(view, most_gained);
  }
  return growth;
}

std::optional<Plan> Planner::with_batch(const Growth& base) const {
  const bool is_of_sequences = std::ranges::any_of(
      guesses_.all(), [](const auto& entry) { return entry.second.role == Role::kAmount; });
  for (int64_t rows = kLargestBatch; rows >= kSmallestGrownBatch; rows = (rows + 1) / 2) {
    const Growth growth = to_rows(base, rows);
    if (growth.counters.empty()) return {};
    Plan next = plan(growth);
    if (is_plausible(next, is_of_sequences && rows > kUsualSequences)) return next;
  }
  return {};
}

}  // namespace kvproof::proofs::triton::guessing
