// What a long loop carries, as invariants. Many are proposed, and those stay that the solver shows
// to hold at the start and to be kept by every trip. So a wrong proposal costs only time.
#pragma once

#include "proofs/triton/loop.h"

namespace kvproof::proofs::triton {

// Of the values with no closed form that are single or have one shape, at one lane.
class Summary {
 public:
  Summary(Loop& loop, const std::vector<int64_t>& shape, Index index);

  Lane at(size_t place, const Symbolic& trip);

 private:
  using Values = std::vector<Symbolic>;  // As signed registers hold them.
  using Invariant = std::function<Truth(const Values&, const Symbolic& trip)>;
  struct Step {
    Truth is_made;
    std::vector<Lane> next;
    Values values;
  };

  Values any_values() const;
  Step step(const Values& values, const Symbolic& trip);
  Truth all_hold(const std::vector<Invariant>& invariants, const Values& values,
                 const Symbolic& trip) const;
  // Leaves those that hold, and adds them to the invariants.
  void keep_inductive(std::vector<Invariant>& proposed);
  void drop_broken(std::vector<Invariant>& proposed, const Truth& premise, const Values& values,
                   const Symbolic& trip);
  bool follows(const Invariant& claim);
  void find_ranges();
  void find_bounds();
  void find_boundaries(size_t low, size_t high);
  void find_history();

  Loop& loop_;
  Scope& outer_;
  Index index_;
  std::string what_;
  Truth is_reached_;
  Symbolic any_trip_;
  std::vector<size_t> places_;
  std::vector<Lane> starts_;
  Values start_values_;
  std::vector<Range> ranges_;
  std::vector<Invariant> invariants_;
  bool may_wrap_ = false;
  bool may_be_padded_ = false;
  std::map<Key, std::vector<Lane>> states_;
};

// Of a pointer: of its offset.
Range range_of_register(const ttir::Type& type);

}  // namespace kvproof::proofs::triton
