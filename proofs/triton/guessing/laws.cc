// The guesses that name several cells.
#include <algorithm>

#include "proofs/triton/guessing/guesses.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton::guessing {
namespace {

// A relation names each of them.
constexpr int64_t kMostCellsApart = 32;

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
    if (propose_at_most(bound.cells, most)) joint_bounds_.push_back(bound);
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

// A stated length is tied to guessed offsets only if the data leaves little doubt, since the tie
// narrows what was stated.
void Guesses::relate_to_stated(ViewId offsets) {
  for (const ViewId view : flow_.steering) {
    const std::vector<Cell>& cells = captured_.cells(view);
    if (all_.contains(view) || launch_.views[view].shape.size() != 1 || cells.size() < 2 ||
        std::ranges::count(cells, cells.front().value, &Cell::value) == std::ssize(cells)) {
      continue;
    }
    propose(Width::kSeen, [=](const ttir::Launch& sized) {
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
      if (guess.steps) relate_to_stated(view);
    }
    for (const auto& [other, unused] : all_) {
      if (other > view) keep_apart(view, other);
    }
  }
  const auto count = [&](Quantity quantity) { return launch_.views[quantity.view].shape[0]; };
  for (const Quantity a : quantities) {
    for (const Quantity b : quantities) {
      const int64_t more = count(a) - count(b);
      const bool can_match = more == 0 || (more == 1 && a.is_step) || (more == -1 && b.is_step);
      if (a.view >= b.view || !can_match) continue;
      const auto relate = [&](Width from, Quantity left, Order order, Quantity right) {
        return propose(from,
                       [=](const auto& sized) { return compared(sized, left, order, right); });
      };
      const Width from = a.is_step != b.is_step ? Width::kWide : Width::kSeen;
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
