// A `for` or a `while`, at any trip. A value that the loop carries gets a closed form if each trip
// adds the same to it. Otherwise a short loop is unrolled, and a long one is summarized.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "proofs/triton/scope.h"

namespace kvproof::proofs::triton {

class Summary;

class Loop {
 public:
  // Of the values that the loop carries, counted without the counter of a `for`.
  using State = std::function<Lane(size_t place, const Index&)>;

  Loop(Scope& around, ttir::OpId id);
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  // Trips are counted from zero. A `while` begins one more than it ends.
  Scope& at(const Symbolic& trip);
  Symbolic any_trip(const std::string& name);
  Lane result(size_t place, const Index& index);
  // Whether this trip is made, and a counter wraps after it. All else supposes that it does not.
  Truth counter_wraps(const Symbolic& trip);

  // For summaries: a trip that begins in a given state.
  Scope& supposing(const Symbolic& trip, State state);
  size_t carried_values() const { return op.operands.size() - (is_for_ ? 3 : 0); }
  ttir::ValueId initial(size_t place) const { return op.operands[place + (is_for_ ? 3 : 0)]; }
  ttir::ValueId next(size_t place) const { return kernel_.last_op(body()).operands[place]; }
  ttir::BlockId body() const { return op.regions.back()[0]; }
  std::optional<Lane> closed_form(size_t place, const Symbolic& trip, const Index& index);
  Range added_by_a_trip(size_t place, const Index& index);
  // Whether the loop gets as far as the start of this trip. Of a `while` it is not known.
  Truth may_get_to(const Symbolic& trip) const { return is_for_ ? trip <= trips_ : true; }
  // Of a `for`: the value that its counter stays below.
  std::optional<Symbolic> end() const { return is_for_ ? std::optional(end_) : std::nullopt; }
  Wide most_trips();

  Scope& outer;
  const ttir::Op& op;

 private:
  enum class Change : uint8_t {
    kSteady,       // Each trip adds the same.
    kAccumulated,  // Each adds something that does not depend on the state.
    kReplaced,     // The next value does not depend on the state.
    kOther,
  };
  struct Evolution {
    Change change;
    Lane step;
  };
  struct Trial;

  const Evolution& evolution(size_t place, const Index& index);
  Lane carried(size_t place, const Symbolic& trip, const Index& index);
  Lane summarized(size_t place, const Symbolic& trip, const Index& index);
  Lane counter(const Symbolic& trip) const;
  Scope& make_scope(const Symbolic& trip, State state, std::function<Truth()> is_entered);
  // Of a `while`: the values with closed forms that its condition reads.
  const std::vector<size_t>& counters();
  Truth counters_fit(const Symbolic& trip);
  Truth is_begun(const Symbolic& trip);
  Truth goes_on(const Symbolic& trip);

  const ttir::Kernel& kernel_;
  ttir::OpId id_;
  bool is_for_;
  Lane start_;
  Symbolic end_;
  Symbolic step_;
  Symbolic trips_;  // Of a `while`: made when a result is first needed.
  std::optional<std::vector<size_t>> counters_;
  bool has_only_counters_ = false;
  std::deque<Scope> scopes_;
  std::map<Key, Scope*> trips_made_;
  std::map<std::pair<size_t, Key>, Evolution> evolutions_;
  std::map<std::pair<std::vector<int64_t>, Key>, std::unique_ptr<Summary>> summaries_;
};

}  // namespace kvproof::proofs::triton
