#include "ttir/run/races.h"

#include <algorithm>
#include <stdexcept>

namespace kvproof::ttir::running {

void Races::start_program(const Program& program) {
  program_ = program;
  ++ordinal_;
  first_own_ = first_unreleased_ = next_;
  if (!acquired_.empty()) acquired_.clear();
  if (!observed_.empty()) observed_.clear();
}

Races::Ticket Races::ticket_for(OpId op, int64_t lanes) {
  if (op >= std::ssize(latest_of_op_)) latest_of_op_.resize(op + 1);
  auto& [latest, latest_lanes] = latest_of_op_[op];
  // The trips of a loop share their tickets.
  if (latest >= first_unreleased_ && lanes <= latest_lanes) return latest;
  if (lanes > UINT32_MAX - next_) {
    throw std::length_error("the launch is too large to check for races: it has 2^32 lanes");
  }
  events_.push_back({next_, op, program_});
  latest = next_;
  latest_lanes = lanes;
  next_ += lanes;
  return latest;
}

Races::Access Races::access_of(Ticket ticket) const {
  const Event& event = *std::prev(std::ranges::upper_bound(events_, ticket, {}, &Event::first));
  return {event.op, event.program, ticket - event.first};
}

void Races::turn_to(Place start) {
  std::unique_ptr<Page>& page = pages_[start];
  if (!page) page = std::make_unique<Page>();
  last_start_ = start;
  last_page_ = page.get();
}

Races::Ticket Races::load(Cell& cell, Ticket ticket) {
  // It reads its own store, and whatever races with the load races with that.
  if (cell.last_storer == ordinal_ && cell.store >= first_unreleased_) return 0;
  const bool is_own = cell.last_storer == ordinal_;
  if (cell.changed_by_store && !is_own && rival(cell.store) != 0) return cell.store;
  if (cell.changed_by_atomic && rival(cell.atomic) != 0) return cell.atomic;
  if (!is_own || first_unreleased_ != first_own_) remember(cell.load, ticket);
  return 0;
}

Races::Ticket Races::store(Cell& cell, Place place, Ticket ticket, bool changes) {
  // What is already there may not be in another order.
  const bool may_change = changes || cell.changed_by_store || cell.changed_by_atomic;
  if (changes && rival(cell.store) != 0) return cell.store;
  if (may_change && rival(cell.load) != 0) return cell.load;
  if (may_change && rival(cell.atomic) != 0 && !observed_.contains(place)) return cell.atomic;
  remember(cell.store, ticket);
  cell.last_storer = ordinal_;
  if (changes) cell.changed_by_store = 1;
  return 0;
}

Races::Ticket Races::update(Cell& cell, Ticket ticket, bool changes) {
  if ((changes || cell.changed_by_store) && rival(cell.store) != 0) return cell.store;
  if (changes && rival(cell.load) != 0) return cell.load;
  remember(cell.atomic, ticket);
  if (changes) cell.changed_by_atomic = 1;
  return 0;
}

Place Races::group_of(Place place) {
  Place root = place;
  for (auto next = joined_.find(root); next != joined_.end(); next = joined_.find(root)) {
    root = next->second;
  }
  if (root != place) joined_[place] = root;
  return root;
}

void Races::acquire(Place place) { acquired_.insert(group_of(place)); }

void Races::release(Place place) {
  if (!acquired_.empty()) {
    const Place group = group_of(*acquired_.begin());
    acquired_.insert(group_of(place));
    for (const Place other : acquired_) {
      if (other != group) joined_[other] = group;
    }
    acquired_ = {group};
  }
  const bool repeats =
      !releases_.empty() && releases_.back().first == first_own_ && releases_.back().place == place;
  if (repeats) releases_.pop_back();
  releases_.push_back({first_own_, next_, place});
  first_unreleased_ = next_;
}

bool Races::was_released_to_us(Ticket ticket) {
  auto release = std::ranges::upper_bound(releases_, ticket, {}, &Release::end);
  for (; release != releases_.end() && release->first <= ticket; ++release) {
    if (acquired_.contains(group_of(release->place))) return true;
  }
  return false;
}

}  // namespace kvproof::ttir::running
