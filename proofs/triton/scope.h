// Works out one lane of a value, backwards from where it is used. Floats are never visited. What is
// not followed becomes any value of its type, which can add counterexamples but never hides one.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "proofs/triton/questions.h"

namespace kvproof::proofs::triton {

// What all the questions about one claim share.
struct World {
  World(const Claim& of, const Limits& limits, std::set<ttir::OpId> stale)
      : claim(of),
        launch(of.launch),
        kernel(*of.launch.kernel),
        cells(of),
        questions(cells, limits),
        stale_loads(std::move(stale)) {}

  // One step from a value to those that it is made from. Throws ttir::Unsupported before the stack
  // runs out, and OutOfTime.
  class Descent {
   public:
    explicit Descent(World& world);
    ~Descent() { --world_.depth; }
    Descent(const Descent&) = delete;
    Descent& operator=(const Descent&) = delete;

   private:
    World& world_;
  };

  const Claim& claim;
  const ttir::Launch& launch;
  const ttir::Kernel& kernel;
  Algebra algebra;
  Cells cells;
  Questions questions;
  std::set<ttir::OpId> stale_loads;  // Those that may find what the kernel has written.
  int32_t depth = 0;
  int64_t descents = 0;
};

class Loop;

// One program, or one trip of one of its loops.
class Scope {
 public:
  // Of the arguments of a loop's first block.
  using Arguments = std::function<Lane(size_t place, const Index&)>;

  Scope(World& shared, Index ids);
  Scope(Scope& outer, ttir::OpId loop, const Symbolic& trip, Arguments arguments,
        std::function<Truth()> is_entered);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // The index is ignored for a single value.
  Lane lane(ttir::ValueId value, const Index& index = {});
  Truth truth(ttir::ValueId value, const Index& index = {});
  // Whether the block runs.
  Truth path(ttir::BlockId block);
  Loop& loop(ttir::OpId op);
  // This one or an outer one: the innermost that has the block.
  Scope& home_of(ttir::BlockId block);

  // A new one, which may be another on each trip.
  Atom& fresh(const Range& range, std::string approximation, Role role = Role::kUnknown) const;
  // Throws ttir::Unsupported for a pointer.
  Lane unknown(const ttir::Type& type, const std::string& what, Role role = Role::kUnknown) const;
  // False where `truth` is never true, and else unknown.
  Truth perhaps(const Truth& truth, const std::string& what) const;

  World& world;
  const Index program;
  const Index trips;  // Of the loops around, outermost first.

 private:
  Lane argument(const ttir::Value& value, const Index& index);
  Lane parameter(const ttir::Value& value) const;
  Lane result(ttir::ValueId id, const Index& index);
  Lane integer(const ttir::Op& op, const Index& index);
  Lane select(ttir::ValueId id, const Index& index);
  Lane pointer(const ttir::Op& op, const Index& index);
  Lane load(ttir::OpId id, const Index& index);
  Lane cell(ttir::OpId load, ttir::ViewId view, const Symbolic& offset_bytes);
  Truth new_path(ttir::BlockId block);
  // Calls `take` for each jump to a block of the kernel's own body.
  void for_edges(ttir::BlockId block,
                 const std::function<void(const Truth&, std::vector<ttir::ValueId>)>& take);

  const ttir::Kernel& kernel_;
  Scope* outer_ = nullptr;
  ttir::OpId loop_ = ttir::kNone;
  Arguments arguments_;
  std::function<Truth()> is_entered_;
  std::map<std::pair<ttir::ValueId, Key>, Lane> lanes_;
  std::map<ttir::BlockId, Truth> paths_;
  std::map<ttir::OpId, std::unique_ptr<Loop>> loops_;

 public:
  // Of each long scan: the lanes that were worked out, each with its own element and its result.
  struct ScannedLane {
    Index index;
    Symbolic element;
    Symbolic total;
  };
  std::map<ttir::ValueId, std::vector<ScannedLane>> scanned;
};

// The views that a pointer may be in.
std::vector<ttir::ViewId> views_of(const ttir::Launch& launch, const Lane& pointer);
// The innermost around a block, or none.
ttir::OpId loop_around(const ttir::Kernel& kernel, ttir::BlockId block);
// As in "tt.histogram at kernel.py:12".
std::string op_words(const ttir::Op& op);

}  // namespace kvproof::proofs::triton
