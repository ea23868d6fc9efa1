#include "proofs/triton/loop.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "proofs/triton/summary.h"

namespace kvproof::proofs::triton {
namespace {

constexpr Wide kMostUnrolledTrips = 4;
constexpr Wide kMostUnrolledSums = 64;
constexpr Wide kEndlessTrips = Wide{1} << 62;

}  // namespace

// A trip of which nothing is known, to see what a value after it depends on.
struct Loop::Trial {
  struct Unknowns {
    std::map<std::pair<size_t, Key>, Lane> lanes;
    std::map<const Atom*, size_t> places;
  };

  explicit Trial(Loop& loop)
      : trip(loop.outer.fresh({0, loop.is_for_ ? loop.most_trips() : kEndlessTrips}, "")),
        state([&loop, all = unknowns](size_t place, const Index& index) {
          const auto [known, is_new] = all->lanes.try_emplace({place, key_of(index)});
          if (is_new) {
            const ttir::Type& type = loop.kernel_.type(loop.initial(place));
            const Atom& atom = loop.outer.fresh(range_of_register(type), "");
            all->places[&atom] = place;
            known->second = atom.value();
            known->second.view = loop.outer.lane(loop.initial(place), index).view;
          }
          return known->second;
        }),
        scope(loop.supposing(trip.value(), state)) {}

  bool reads_state(const std::vector<Symbolic>& values) const {
    return depends_on(values, [&](const Atom& atom) { return unknowns->places.contains(&atom); });
  }
  bool reads_trip(const std::vector<Symbolic>& values) const {
    return depends_on(values, [&](const Atom& atom) { return &atom == &trip; });
  }

  std::shared_ptr<Unknowns> unknowns = std::make_shared<Unknowns>();
  const Atom& trip;
  State state;
  Scope& scope;
};

Loop::Loop(Scope& around, ttir::OpId id)
    : outer(around),
      op(around.world.kernel.ops[id]),
      kernel_(around.world.kernel),
      id_(id),
      is_for_(op.code == ttir::Code::kFor) {
  if (!is_for_) return;
  if (op.has("unsignedCmp")) throw ttir::Unsupported("an unsigned " + op_words(op));
  const auto bound = [&](size_t place) {
    return read_lane(outer.lane(op.operands[place]), ttir::Reading::kSigned,
                     kernel_.type(op.operands[place]).scalar.bits);
  };
  start_ = bound(0);
  start_.view = ttir::kNone;
  end_ = bound(1).value;
  step_ = bound(2).value;
  const Symbolic step = larger(step_, 1);
  trips_ = quotient(larger(end_ - start_.value, 0) + step - 1, step);
}

Loop::~Loop() = default;

Lane Loop::counter(const Symbolic& trip) const {
  Lane lane = start_;
  const Symbolic gone = product(trip, larger(step_, 1));
  lane.value = lane.value + gone;
  lane.meant = lane.meant + gone;
  return lane;
}

Wide Loop::most_trips() {
  if (is_for_) return trips_.range().most;
  Wide most = kEndlessTrips;
  for (const size_t place : counters()) {
    const Range step = evolution(place, {}).step.value.range();
    const Range start = outer.lane(initial(place)).value.range();
    const Range room = range_of_register(kernel_.type(initial(place)));
    if (step.least > 0) most = std::min(most, (room.most - start.least) / step.least);
    if (step.most < 0) most = std::min(most, (start.most - room.least) / -step.most);
  }
  return std::max<Wide>(most, 0);
}

Symbolic Loop::any_trip(const std::string& name) {
  const Wide last = std::max<Wide>(most_trips() - (is_for_ ? 1 : 0), 0);
  return Algebra::variable(absl::StrCat(name, ".trip.", id_, ".of.", static_cast<uint64_t>(last)),
                           {0, last}, Role::kTrip);
}

Scope& Loop::make_scope(const Symbolic& trip, State state, std::function<Truth()> is_entered) {
  auto arguments = [this, trip, state = std::move(state)](size_t place, const Index& index) {
    if (!is_for_) return state(place, index);
    return place == 0 ? counter(trip) : state(place - 1, index);
  };
  if (is_for_) is_entered = [this, trip] { return counter(trip).value < end_; };
  // What holds on each trip need not hold on the one before the first.
  return scopes_.emplace_back(
      outer, id_, trip, std::move(arguments),
      [trip, is_entered = std::move(is_entered)] { return trip >= 0 && is_entered(); });
}

Scope& Loop::supposing(const Symbolic& trip, State state) {
  return make_scope(trip, std::move(state), [] { return Truth(true); });
}

Scope& Loop::at(const Symbolic& trip) {
  Scope*& scope = trips_made_[key_of({trip})];
  if (scope == nullptr) {
    scope = &make_scope(
        trip,
        [this, trip](size_t place, const Index& index) { return carried(place, trip, index); },
        [this, trip] { return is_begun(trip); });
  }
  return *scope;
}

const std::vector<size_t>& Loop::counters() {
  if (counters_) return *counters_;
  const Trial trial(*this);
  const Truth condition = trial.scope.truth(kernel_.last_op(op.regions[0][0]).operands[0]);
  std::set<size_t> read;
  std::vector<bool> seen;
  visit_atoms({condition.bit()}, seen, [&](const Atom& atom) {
    if (trial.unknowns->places.contains(&atom)) read.insert(trial.unknowns->places.at(&atom));
  });
  std::vector<size_t> steady;
  for (const size_t place : read) {
    const ttir::Type& type = kernel_.type(initial(place));
    const bool is_single = type.shape.empty() && type.is_integer() && type.scalar.bits > 1;
    if (is_single && evolution(place, {}).change == Change::kSteady) steady.push_back(place);
  }
  // Something unknown in the condition would depend on the trip.
  has_only_counters_ = steady.size() == read.size() && !trial.reads_trip({condition.bit()});
  return counters_.emplace(std::move(steady));
}

Truth Loop::counters_fit(const Symbolic& trip) {
  Truth fit = true;
  for (const size_t place : counters()) {
    const Range room = range_of_register(kernel_.type(initial(place)));
    fit = fit && is_in(closed_form(place, trip, {}).value().value, room);
  }
  return fit;
}

Truth Loop::goes_on(const Symbolic& trip) {
  return at(trip).truth(kernel_.last_op(op.regions[0][0]).operands[0]);
}

Truth Loop::is_begun(const Symbolic& trip) {
  const Truth fit = counters_fit(trip);
  if (!has_only_counters_ || trip.is(0)) return fit;
  return fit && (trip == 0 || (goes_on(0) && goes_on(trip - 1)));
}

Truth Loop::counter_wraps(const Symbolic& trip) {
  if (is_for_) {
    const Range room = range_of_register(kernel_.type(op.operands[0]));
    const Truth wraps = step_ <= 0 || counter(trip + 1).value > room.most;
    return wraps.is(false) ? wraps : wraps && at(trip).path(body());
  }
  return (outer.path(op.block) && !counters_fit(0)) ||
         (at(trip).path(body()) && !counters_fit(trip + 1));
}

const Loop::Evolution& Loop::evolution(size_t place, const Index& index) {
  const std::pair key(place, key_of(index));
  if (const auto known = evolutions_.find(key); known != evolutions_.end()) return known->second;
  const Trial trial(*this);
  const Lane before = trial.state(place, index);
  const Lane after = trial.scope.lane(next(place), index);
  Lane step = after;
  step.value = after.value - before.value;
  step.meant = after.meant - before.meant;
  const bool keeps_view = alike(after.view, before.view);
  if (!keeps_view && kernel_.type(next(place)).is_pointer) {
    throw ttir::Unsupported("a pointer that moves to another tensor in " + op_words(op));
  }
  const Change change =
      keeps_view && !trial.reads_state(step.roots())
          ? trial.reads_trip(step.roots()) ? Change::kAccumulated : Change::kSteady
      : !trial.reads_state(after.roots()) ? Change::kReplaced
                                          : Change::kOther;
  return evolutions_.emplace(key, Evolution{change, step}).first->second;
}

std::optional<Lane> Loop::closed_form(size_t place, const Symbolic& trip, const Index& index) {
  const auto& [change, step] = evolution(place, index);
  if (change != Change::kSteady) return {};
  const Lane start = outer.lane(initial(place), index);
  Lane moved = start;
  moved.value = start.value + product(trip, step.value);
  moved.meant = start.meant + product(trip, step.meant);
  moved.wrapped = start.wrapped || (trip > 0 && step.wrapped);
  moved.padded = start.padded || (trip > 0 && step.padded);
  moved.sunk = start.sunk || (trip > 0 && step.sunk);
  return moved;
}

Range Loop::added_by_a_trip(size_t place, const Index& index) {
  const bool is_single = kernel_.type(initial(place)).shape.empty();
  return evolution(place, is_single ? Index() : index).step.value.range();
}

Lane Loop::carried(size_t place, const Symbolic& trip, const Index& index) {
  if (trip.range().most <= 0) return outer.lane(initial(place), index);
  if (const std::optional<Lane> known = closed_form(place, trip, index)) return *known;
  const Change change = evolution(place, index).change;
  const auto after = [&](const Symbolic& earlier) { return at(earlier).lane(next(place), index); };
  const Wide most_unrolled =
      change == Change::kAccumulated ? kMostUnrolledSums : kMostUnrolledTrips;
  if (is_for_ && most_trips() <= most_unrolled) {
    if (trip.is_number()) return after(trip - 1);
    Lane chosen = outer.lane(initial(place), index);
    for (Wide made = 1; made <= std::min(trip.range().most, most_trips()); ++made) {
      chosen = choose_lane(trip >= made, after(made - 1), chosen);
    }
    return chosen;
  }
  if (change != Change::kReplaced) return summarized(place, trip, index);
  // In a state of which nothing is known, since the value does not depend on it.
  const Lane replaced = supposing(trip - 1, Trial(*this).state).lane(next(place), index);
  return choose_lane(trip == 0, outer.lane(initial(place), index), replaced);
}

Lane Loop::summarized(size_t place, const Symbolic& trip, const Index& index) {
  const std::vector<int64_t>& shape = kernel_.type(initial(place)).shape;
  const std::pair key(shape, key_of(index));
  if (!summaries_.contains(key)) summaries_[key] = std::make_unique<Summary>(*this, shape, index);
  return summaries_[key]->at(place, trip);
}

Lane Loop::result(size_t place, const Index& index) {
  if (is_for_) return carried(place, trips_, index);
  if (trips_.is_number()) {
    Atom& last = outer.fresh({0, most_trips()}, "the number of trips of " + op_words(op));
    trips_ = last.value();
    const Truth ends_there = is_begun(trips_) && !goes_on(trips_);
    last.axioms.push_back(implies(outer.path(op.block), ends_there));
  }
  const ttir::Op& condition = kernel_.last_op(op.regions[0][0]);
  return at(trips_).lane(condition.operands[1 + place], index);
}

}  // namespace kvproof::proofs::triton
