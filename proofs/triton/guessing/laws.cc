// The guesses that name several cells.
#include <algorithm>

#include "proofs/triton/guessing/guesses.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton::guessing {
namespace {

// A relation names each of them.
constexpr int64_t kMostCellsApart = 32;
constexpr int64_t kMostCellsAdded = 32;

}  // namespace

bool Guesses::propose(Width from, std::function<Anchored(const ttir::Launch&)> at) {
  const auto [anchor, relation] = at(launch_);
  const bool is_of_steering = std::ranges::all_of(relation.reads, [&](const Relation::Read& read) {
    return flow_.steering.contains(read.view);
  });
  if (!is_of_steering || !captured_.holds(anchor, relation)) return false;
  laws_.push_back({from, std::move(at), captured_.holds(anchor, relation, true)});
  return true;
}

// Gives the sets of views that it has put in order.
std::set<std::set<ViewId>> Guesses::relate_by_kernel(const Bounds& bounds) {
  std::set<std::set<ViewId>> related;
  const auto propose_at_most = [&](const Sum& cells, const auto& most) {
    return at_most(launch_, flow_.atoms, cells, 0) &&
           propose(Width::kWide, [this, cells, most](const ttir::Launch& sized) {
             return *at_most(sized, flow_.atoms, cells, most(sized));
           });
  };
  for (const Bound& bound : bounds.upper) {
    const ViewId first = view_of(bound.cells.begin()->first);
    if (is_whole(bound.cells) || (bound.cells.size() == 1 && has_role(first, Role::kPoolIndex)))
      continue;
    const auto most = [bound](const ttir::Launch& sized) {
      return capped_sum(bound.room.size(sized), -bound.margin);
    };
    if (!propose_at_most(bound.cells, most)) continue;
    joint_bounds_.push_back(bound);
    relate_first_row(bound);
  }
  for (const Sum& difference : bounds.not_negative) {
    const Sum cells = plus({}, without(difference, kNone), -1);
    const int64_t number = number_in(difference);
    std::set<ViewId> views;
    for (const auto& [cell, times] : cells) views.insert(view_of(cell));
    if (std::ranges::any_of(views, [&](ViewId id) { return has_role(id, Role::kPoolIndex); })) {
      continue;
    }
    const auto guess = views.size() == 1 ? all_.find(*views.begin()) : all_.end();
    // A larger number is a window or the like, which a length need not fill.
    if (number < -1 || (cells.size() == 1 && cells.begin()->second > 0)) continue;
    if (guess != all_.end() && guess->second.steps && cells.size() == 2 && number == 0) continue;
    if (guess == all_.end() || !is_whole(cells)) {
      if (propose_at_most(cells, [number](const auto&) { return number; })) related.insert(views);
    } else if (!guess->second.seen || guess->second.seen->least > 0) {
      guess->second.least = 1;
    }
  }
  for (const ViewId view : flow_.in_divisors) {
    if (!has_role(view, Role::kAmount) || all_.at(view).steps) continue;
    Guess& guess = all_.at(view);
    if (!guess.seen || guess.seen->least > 0) guess.least = 1;
  }
  return related;
}

// A bound that takes away the cell before says nothing of the first row, for which that is zero.
void Guesses::relate_first_row(const Bound& bound) {
  Sum cells = bound.cells;
  std::erase_if(cells, [&](const auto& entry) {
    return entry.second < 0 && number_in(sum_of(flow_.atoms[entry.first].parts[0])) < 0;
  });
  if (cells == bound.cells || !at_most(launch_, flow_.atoms, cells, 0)) return;
  propose(Width::kWide, [this, cells, bound](const ttir::Launch& sized) {
    const int64_t most = capped_sum(bound.room.size(sized), -bound.margin);
    Anchored first = at_most(sized, flow_.atoms, cells, most).value();
    if (sized.views[first.view].shape.empty()) return first;
    first.relation.holds = implies(Relation::axis(0) == 0, first.relation.holds);
    first.relation.words += " if i is 0";
    return first;
  });
}

// As each token names the request between whose offsets it lies.
void Guesses::relate_to_owners(ViewId owners) {
  for (const Bound& bound : all_.at(owners).bounds) {
    const ViewId offsets = bound.target;
    if (!has_role(offsets, Role::kAmount) || launch_.views[offsets].shape.size() != 1) continue;
    for (const bool is_end : {false, true}) {
      if (is_end && !all_.at(offsets).steps) continue;
      propose(Width::kRelated,
              [=](const ttir::Launch& sized) { return owned(sized, owners, offsets, is_end); });
    }
  }
}

// Rows that lie end to end in a tensor, and fill it, at offsets that the kernel adds up itself.
void Guesses::relate_total(ViewId ends, std::optional<ViewId> starts) {
  const std::vector<int64_t>& shape = launch_.views[ends].shape;
  if (shape[0] < 2 || shape[0] > kMostCellsAdded) return;
  const auto total_of = [&](ViewId view) {
    int64_t total = 0;
    for (const int64_t offset_bytes : offsets_of(launch_.views[view]))
      total = capped_sum(total, value_at(launch_, view, offset_bytes));
    return total;
  };
  const int64_t total = capped_sum(total_of(ends), starts ? -total_of(*starts) : 0);
  const auto packed = std::ranges::find_if(flow_.accesses, [&](const Access& access) {
    const std::vector<int64_t>& rows = launch_.views[access.view].shape;
    if (rows.empty() || rows[0] != total || access.subscripts.empty()) return false;
    return std::ranges::any_of(access.subscripts.front().index, [&](const Summand& summand) {
      return flow_.atoms.is(summand.atom, Kind::kUnknown);
    });
  });
  if (packed == flow_.accesses.end()) return;
  propose(Width::kRelated, [=, this, view = packed->view](const ttir::Launch& sized) {
    if (sized.views[ends].shape != launch_.views[ends].shape) return Anchored{ends};
    return total_at_most(sized, ends, starts, sized.views[view].shape[0]);
  });
}

void Guesses::relate_to_stated(ViewId offsets) {
  for (const ViewId view : flow_.steering) {
    if (all_.contains(view) || launch_.views[view].shape.size() != 1 ||
        captured_.cells(view).empty()) {
      continue;
    }
    propose(Width::kRelated, [=](const ttir::Launch& sized) {
      return compared(sized, {view, false}, Order::kEqual, {offsets, true});
    });
  }
}

void Guesses::relate_by_data(const std::set<std::set<ViewId>>& related) {
  std::vector<Quantity> quantities;
  for (const auto& [view, guess] : all_) {
    const std::vector<int64_t>& shape = launch_.views[view].shape;
    if (guess.steps) {
      propose(Width::kWide, [id = view](const auto& sized) { return cell_is(sized, id, 0, 0); });
    }
    if (shape.size() == 1 && guess.role == Role::kAmount && has_data(launch_, view)) {
      quantities.push_back({view, guess.steps.has_value()});
      guess.steps ? relate_to_stated(view) : relate_total(view, {});
    }
    if (shape.size() == 1 && guess.role == Role::kIndex) relate_to_owners(view);
    for (const auto& [other, unused] : all_) {
      if (other > view) keep_apart(view, other);
    }
  }
  const auto count = [&](Quantity quantity) { return launch_.views[quantity.view].shape[0]; };
  for (const Quantity a : quantities) {
    for (const Quantity b : quantities) {
      const int64_t more = count(a) - count(b);
      const bool can_match = more == 0 || (more == 1 && a.is_step) || (more == -1 && b.is_step);
      if (a.view != b.view && more == 0 && !a.is_step && !b.is_step) relate_total(a.view, b.view);
      if (a.view >= b.view || !can_match) continue;
      const auto relate = [&](Width from, Quantity left, Order order, Quantity right) {
        return propose(from,
                       [=](const auto& sized) { return compared(sized, left, order, right); });
      };
      const Width from = a.is_step != b.is_step ? Width::kWide : Width::kRelated;
      if (relate(from, a, Order::kEqual, b)) continue;
      if (related.contains({a.view, b.view})) continue;
      if (!relate(from, a, Order::kAtMost, b)) relate(from, b, Order::kAtMost, a);
    }
  }
}

// Sources and targets in one pool.
void Guesses::keep_apart(ViewId a, ViewId b) {
  for (const ViewId view : {a, b}) {
    if (!has_role(view, Role::kPoolIndex) || !all_.at(view).columns.empty()) return;
  }
  const auto storage = [&](const Bound& bound) { return launch_.views[bound.target].storage; };
  bool shares_written_pool = false;
  for (const Bound& one : all_.at(a).bounds) {
    for (const Bound& other : all_.at(b).bounds) {
      const bool is_written =
          flow_.written.contains(one.target) || flow_.written.contains(other.target);
      shares_written_pool |= is_written && storage(one) == storage(other) &&
                             one.room.size(launch_) == other.room.size(launch_);
    }
  }
  if (launch_.views[b].elements() > launch_.views[a].elements()) std::swap(a, b);
  const ttir::View& smaller = launch_.views[b];
  if (!shares_written_pool || smaller.elements() > kMostCellsApart || smaller.shape.empty() ||
      may_overlap(launch_.views[a], smaller)) {
    return;
  }
  const std::optional<int64_t> pad = all_.at(a).pad;
  bool spares_own = false;
  for (const Cell& one : captured_.cells(a)) {
    for (const Cell& other : captured_.cells(b)) {
      if (one.value != other.value || one.value == pad) continue;
      if (one.index.empty() || one.index.front() != other.index.front()) return;
      spares_own = true;
    }
  }
  laws_.push_back(
      {Width::kWide, [=, this](const auto&) { return apart(launch_, a, b, pad, spares_own); }});
  apart_.insert(std::minmax(a, b));
}

}  // namespace kvproof::proofs::triton::guessing
