// Facts for the integer tensors that steer a launch and have none. They hold of the cells that the
// captured launch reads, and follow the shapes when those grow.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "proofs/triton/guessing/bounds.h"
#include "proofs/triton/guessing/captured.h"
#include "proofs/triton/guessing/pools.h"
#include "proofs/triton/guessing/relations.h"

namespace kvproof::proofs::triton::guessing {

inline constexpr int64_t kLongestContext = int64_t{1} << 20;

// How much is allowed of the tensors whose meaning is unsure, which are all but pools' indices.
enum class Width : uint8_t {
  kWide,     // All that the shapes allow.
  kRelated,  // With the data's orders and padding, and with no empty row if it has none.
  kSeen,     // And where the shapes give no range, with none larger than the data's.
  kPinned,   // Only the data.
  kExact,    // And the same for the pools' indices.
};

enum class Role : uint8_t {
  kPoolIndex,
  kIndex,   // Of something else.
  kAmount,  // An offset or a length.
  kFlag,
  kFixed,  // Pointers, strides, and what nothing explains.
};

struct Guess {
  Role role = Role::kAmount;
  std::vector<Bound> bounds;  // Each is of one cell.
  // Of records, in which only these columns index a pool. The rest are taken as they are.
  std::set<int64_t> columns;
  int64_t least = 0;
  std::optional<int64_t> pad;
  bool pad_is_sink = false;
  bool distinct = false;
  std::optional<Steps> steps;  // As seen, if it rises.
  std::optional<Steps> seen;   // The least and most of its cells, but for padding.
  bool has_garbage = false;    // Cells that are loaded, name nothing and are not padding.
  bool is_shifted = false;     // The kernel adds to it, so its ends are in doubt.
};

// A *tie* is a guessed relation that names a stated cell. It narrows what was stated, so it may
// explain a counterexample away, but no proof may rest on it.
enum class Tied : uint8_t { kNo, kYes };

int64_t most_of_type(const ttir::View& view);

class Guesses {
 public:
  Guesses(const Claim& stated, const Flow& flow, const Captured& captured);

  const Claim& stated() const { return stated_; }
  const std::map<ViewId, Guess>& all() const { return all_; }
  bool has_role(ViewId view, Role role) const {
    return all_.contains(view) && all_.at(view).role == role;
  }
  bool indexes(ViewId view, Indexed what) const;
  // Those of several cells.
  const std::vector<Bound>& joint_bounds() const { return joint_bounds_; }
  // By its bounds alone, if it has any.
  std::optional<int64_t> most(ViewId view, const ttir::Launch& sized) const;
  bool are_apart(ViewId a, ViewId b) const { return apart_.contains(std::minmax(a, b)); }
  bool is_tie(const Relation& relation) const;
  // `sized` is the launch, as captured or grown.
  Claim claim(const ttir::Launch& sized, Width width, Tied tied = Tied::kNo) const;

 private:
  // A relation that follows the shapes.
  struct Law {
    Width from;  // It is left out of wider claims.
    std::function<Anchored(const ttir::Launch&)> at;
    bool holds_of_all_cells = false;
  };

  ViewId view_of(AtomId cell) const { return flow_.atoms[cell].view; }
  std::optional<int64_t> column_of(AtomId cell) const;
  bool is_whole(const Sum& cells) const {
    return cells.size() == 1 && !column_of(cells.begin()->first);
  }
  bool is_tested(ViewId view) const;
  bool is_stepped(ViewId view) const;
  bool is_searched(ViewId view) const;
  void guess(ViewId view, const Bounds& bounds);
  bool guess_records(ViewId view, const Bounds& bounds, Guess& guess) const;
  void fit_range(ViewId view, Guess& guess) const;
  void spare_reserved_rows(Guess& guess) const;
  void find_repeats(ViewId view, Guess& guess) const;
  bool propose(Width from, std::function<Anchored(const ttir::Launch&)> at);
  std::set<std::set<ViewId>> relate_by_kernel(const Bounds& bounds);
  void relate_by_data(const std::set<std::set<ViewId>>& related);
  void relate_to_stated(ViewId offsets);
  void relate_first_row(const Bound& bound);
  void relate_to_owners(ViewId owners);
  void relate_total(ViewId ends, std::optional<ViewId> starts);
  void keep_apart(ViewId a, ViewId b);
  int64_t most_unbounded(ViewId view, const ttir::Launch& sized) const;
  Facts facts(ViewId view, const ttir::Launch& sized, Width width) const;

  const Claim& stated_;
  const ttir::Launch& launch_;
  const Flow& flow_;
  const Captured& captured_;
  std::map<ViewId, Guess> all_;
  std::vector<Bound> joint_bounds_;
  std::vector<Law> laws_;
  std::set<std::pair<ViewId, ViewId>> apart_;
};

}  // namespace kvproof::proofs::triton::guessing
