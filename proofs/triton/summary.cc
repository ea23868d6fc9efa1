#include "proofs/triton/summary.h"

#include <algorithm>

namespace kvproof::proofs::triton {
namespace {

// Proposals grow with the square of this.
constexpr size_t kMostComparedValues = 4;

Lane as_register(const Lane& lane, const ttir::Type& type) {
  const int bits = type.is_pointer ? 64 : type.scalar.bits;
  return read_lane(lane, bits == 1 ? ttir::Reading::kUnsigned : ttir::Reading::kSigned, bits);
}

}  // namespace

Range range_of_register(const ttir::Type& type) {
  if (type.is_pointer) return signed_range(64);
  return type.scalar.bits == 1 ? Range{0, 1} : signed_range(type.scalar.bits);
}

Summary::Summary(Loop& loop, const std::vector<int64_t>& shape, Index index)
    : loop_(loop),
      outer_(loop.outer),
      index_(std::move(index)),
      what_("a value that " + op_words(loop.op) + " carries"),
      is_reached_(outer_.path(loop.op.block)),
      any_trip_(outer_.fresh({0, loop.most_trips()}, "").value()) {
  for (size_t place = 0; place < loop.carried_values(); ++place) {
    const ttir::Type& type = outer_.world.kernel.type(loop.initial(place));
    const bool is_followed =
        (type.is_integer() || type.is_pointer) && (type.shape.empty() || type.shape == shape);
    if (!is_followed || loop.closed_form(place, 0, type.shape.empty() ? Index() : index_)) continue;
    places_.push_back(place);
    starts_.push_back(as_register(outer_.lane(loop.initial(place), index_), type));
    start_values_.push_back(starts_.back().value);
    ranges_.push_back(range_of_register(type));
  }
  find_ranges();
  find_bounds();
  find_history();
}

Summary::Values Summary::any_values() const {
  Values values;
  for (const Range& range : ranges_) values.push_back(outer_.fresh(range, what_).value());
  return values;
}

Summary::Step Summary::step(const Values& values, const Symbolic& trip) {
  const ttir::Kernel& kernel = outer_.world.kernel;
  Scope& scope = loop_.supposing(trip, [=, this, &kernel](size_t place, const Index& index) {
    const auto at = static_cast<size_t>(std::ranges::find(places_, place) - places_.begin());
    if (at < places_.size() && (index.empty() || key_of(index) == key_of(index_))) {
      Lane lane(values[at]);
      if (kernel.type(loop_.initial(place)).is_pointer) lane.view = starts_[at].view;
      return lane;
    }
    if (const std::optional<Lane> known = loop_.closed_form(place, trip, index)) return *known;
    Lane any = outer_.unknown(kernel.type(loop_.initial(place)), what_);
    any.wrapped = any.padded = outer_.perhaps(true, what_);
    return any;
  });
  Step made{scope.path(loop_.body())};
  for (const size_t place : places_) {
    const ttir::ValueId next = loop_.next(place);
    made.next.push_back(as_register(scope.lane(next, index_), kernel.type(next)));
    made.values.push_back(made.next.back().value);
  }
  return made;
}

Truth Summary::all_hold(const std::vector<Invariant>& invariants, const Values& values,
                        const Symbolic& trip) const {
  Truth all = true;
  for (const Invariant& invariant : invariants) all = all && invariant(values, trip);
  return all;
}

void Summary::drop_broken(std::vector<Invariant>& proposed, const Truth& premise,
                          const Values& values, const Symbolic& trip) {
  std::erase_if(proposed, [&](const Invariant& one) { return one(values, trip).is(false); });
  std::vector<Truth> claims;
  std::vector<Symbolic> bits;
  Truth all = true;
  for (const Invariant& one : proposed) {
    claims.push_back(one(values, trip));
    bits.push_back(claims.back().bit());
    all = all && claims.back();
  }
  Questions& questions = outer_.world.questions;
  if ((premise && !all).is(false)) return;
  Question question = questions.pose(premise && !all, bits);
  const Answer answer = questions.ask(question, true, kShortQuestion);
  if (answer == Answer::kImpossible) return;
  std::vector<Invariant> kept;
  for (size_t at = 0; at < claims.size() && answer == Answer::kPossible; ++at) {
    if (questions.holds(claims[at])) kept.push_back(proposed[at]);
  }
  proposed = std::move(kept);
}

void Summary::keep_inductive(std::vector<Invariant>& proposed) {
  const Values values = any_values();
  const Step made = step(values, any_trip_);
  const Truth premise = made.is_made && all_hold(invariants_, values, any_trip_);
  for (size_t count = 0; count != proposed.size();) {
    count = proposed.size();
    drop_broken(proposed, is_reached_, start_values_, 0);
  }
  for (size_t count = 0; count != proposed.size();) {
    count = proposed.size();
    drop_broken(proposed, premise && all_hold(proposed, values, any_trip_), made.values,
                any_trip_ + 1);
  }
  invariants_.insert(invariants_.end(), proposed.begin(), proposed.end());
}

bool Summary::follows(const Invariant& claim) {
  const Values values = any_values();
  const Truth broken = is_reached_ && loop_.may_get_to(any_trip_) &&
                       all_hold(invariants_, values, any_trip_) && !claim(values, any_trip_);
  return outer_.world.questions.ask(broken, kShortQuestion) == Answer::kImpossible;
}

// Needs no solver: a range that a trip does not leave is kept.
void Summary::find_ranges() {
  const std::vector<Range> widest = ranges_;
  for (size_t at = 0; at < places_.size(); ++at) ranges_[at] = start_values_[at].range();
  constexpr int kPatience = 3;
  for (int round = 0;; ++round) {
    const Step made = step(any_values(), any_trip_);
    bool is_kept = true;
    for (size_t at = 0; at < places_.size(); ++at) {
      const Range next = made.values[at].range();
      Range& range = ranges_[at];
      if (next.is_within(range) || widest[at].is_within(range)) continue;
      is_kept = false;
      range = round < kPatience ? hull(range, next) : widest[at];
    }
    if (is_kept) return;
  }
}

void Summary::find_bounds() {
  std::vector<Invariant> proposed;
  const size_t compared = places_.size() <= kMostComparedValues ? places_.size() : 0;
  for (size_t at = 0; at < places_.size(); ++at) {
    const Symbolic start = start_values_[at];
    const auto at_least = [&](const Symbolic& bound, Wide each_trip = 0) {
      proposed.emplace_back([=](const Values& values, const Symbolic& trip) {
        return values[at] >= bound + trip * each_trip;
      });
    };
    const auto at_most = [&](const Symbolic& bound, Wide each_trip = 0) {
      proposed.emplace_back([=](const Values& values, const Symbolic& trip) {
        return values[at] <= bound + trip * each_trip;
      });
    };
    at_least(start);
    at_least(0);
    at_least(-1);
    at_most(start);
    if (const std::optional<Symbolic> end = loop_.end()) {
      at_most(larger(start, *end));
      at_most(larger(start, *end - 1));
      at_most(start + larger(*end, 0));
    }
    const Range added = loop_.added_by_a_trip(places_[at], index_);
    if (added.is_within(signed_range(48))) {
      at_least(start, added.least);
      at_most(start, added.most);
    }
    for (size_t other = 0; other < compared; ++other) {
      if (other == at) continue;
      for (const Wide slack : {0, 1}) {
        proposed.emplace_back([=](const Values& values, const Symbolic&) {
          return values[at] <= values[other] + slack;
        });
      }
    }
  }
  keep_inductive(proposed);

  // With narrow ranges, most later operations need no thought of overflow.
  for (size_t at = 0; at < places_.size(); ++at) {
    Range near = hull(start_values_[at].range(), {-1, 0});
    for (size_t other = 0; other < compared; ++other)
      near = hull(near, start_values_[other].range());
    const Range gone =
        range_of_product(loop_.added_by_a_trip(places_[at], index_), any_trip_.range());
    const Range far = {near.least + std::min<Wide>(gone.least, 0),
                       near.most + std::max<Wide>(gone.most, 0)};
    for (const Range& range : {Range{near.least, near.most + 1}, far}) {
      if (ranges_[at].is_within(range) || !range.is_within(ranges_[at])) continue;
      if (follows(
              [&](const Values& values, const Symbolic&) { return is_in(values[at], range); })) {
        ranges_[at] = range;
      }
    }
  }
  for (size_t low = 0; low < compared; ++low) {
    for (size_t high = 0; high < compared; ++high) {
      const auto close_in = [&](const Values& values, const Symbolic&) {
        return values[low] >= start_values_[low] && values[high] <= start_values_[high] &&
               values[low] <= values[high] + 1;
      };
      if (low != high && follows(close_in)) find_boundaries(low, high);
    }
  }
}

// Two values that close in on each other may be a binary search. Then an end that has moved stands
// at a boundary of its test: a search of just the place beside it would move it there again.
void Summary::find_boundaries(size_t low, size_t high) {
  constexpr std::pair<int, int> kAround[] = {{-1, 0}, {0, 1}, {-1, 1}, {-1, -1}, {1, 1}};
  for (const size_t end : {low, high}) {
    for (const auto& [below, above] : kAround) {
      if (end == low ? below == 0 || below == 1 : above == 0 || above == -1) continue;
      std::vector<Invariant> proposed = {[=, this](const Values& values, const Symbolic&) {
        if (alike(values[end], start_values_[end])) return Truth(true);
        Values narrow = start_values_;
        narrow[low] = values[end] + below;
        narrow[high] = values[end] + above;
        return values[end] == start_values_[end] || step(narrow, 0).values[end] == values[end];
      }};
      keep_inductive(proposed);
      if (!proposed.empty()) break;
    }
  }
  if (!loop_.end()) return;
  // With a fixed number of trips, it matters that each halves the gap.
  const Wide gap = std::max<Wide>((start_values_[high] - start_values_[low]).range().most, 0);
  std::vector<Invariant> proposed;
  for (const Wide slack : {0, 1}) {
    proposed.emplace_back([=](const Values& values, const Symbolic& trip) {
      return values[high] - values[low] - slack <= shifted_right(gap - slack, trip, 64);
    });
  }
  keep_inductive(proposed);
}

void Summary::find_history() {
  const Values values = any_values();
  const Step made = step(values, any_trip_);
  Lane any;
  for (const Lane& next : made.next) any.inherit(next);
  const Truth premise = made.is_made && all_hold(invariants_, values, any_trip_);
  const auto is_possible = [&](const Truth& truth) {
    return outer_.world.questions.ask(premise && truth, kShortQuestion) != Answer::kImpossible;
  };
  may_wrap_ = is_possible(any.wrapped);
  may_be_padded_ = is_possible(any.padded);
}

Lane Summary::at(size_t place, const Symbolic& trip) {
  const auto [state, is_new] = states_.try_emplace(key_of({trip}));
  if (is_new) {
    std::vector<Atom*> atoms;
    Values values;
    Lane history;
    history.wrapped = outer_.perhaps(may_wrap_, what_);
    history.padded = outer_.perhaps(may_be_padded_, what_);
    for (size_t at = 0; at < places_.size(); ++at) {
      atoms.push_back(&outer_.fresh(ranges_[at], what_));
      values.push_back(atoms.back()->value());
      history.inherit(starts_[at]);
    }
    // One value's padding need not reach the others.
    if (places_.size() > 1)
      history.padded = history.padded && outer_.perhaps(history.padded, what_);
    history.sunk = false;
    const Truth known =
        implies(trip == 0, are_equal(values, start_values_)) &&
        implies(is_reached_ && is_in(trip, any_trip_.range()) && loop_.may_get_to(trip),
                all_hold(invariants_, values, trip));
    for (size_t at = 0; at < places_.size(); ++at) {
      atoms[at]->axioms = {known};
      atoms[at]->operands.push_back(trip);
      state->second.push_back(Lane(values[at]).inherit(history));
      const bool is_pointer = outer_.world.kernel.type(loop_.initial(places_[at])).is_pointer;
      if (is_pointer) state->second.back().view = starts_[at].view;
    }
  }
  return state->second.at(std::ranges::find(places_, place) - places_.begin());
}

}  // namespace kvproof::proofs::triton
