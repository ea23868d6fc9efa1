// The integers in memory when the launch begins. They are a function of their place, of which the
// solver knows only the claim's facts, and those only at the cells that a question reads.
#pragma once

#include <map>
#include <vector>

#include "proofs/triton/claim.h"
#include "proofs/triton/lane.h"

namespace kvproof::proofs::triton {

class Cells {
 public:
  struct Read {
    ttir::ViewId view;
    Symbolic offset_bytes;
    Symbolic value;
  };

  struct Placed {
    Truth exists;
    Index index;
    Symbolic value;
  };
  struct Rising {
    Steps steps;
    std::vector<Placed> cells;  // Those at fixed places come first, and in order.

    // What it says if `a` comes no later than `b` in one row.
    Truth orders(const Placed& a, const Placed& b) const;
  };

  explicit Cells(const Claim& claim);

  // An element of a view of integers. Outside the view it is some value that the facts allow.
  Lane read(ttir::ViewId view, const Symbolic& offset_bytes);
  Symbolic at(ttir::ViewId view, const Index& index);
  // Those that gave this atom.
  std::vector<Read> reads_of(const Atom& atom) const;

  // The instances of relations that name this cell.
  std::vector<Truth> relations_naming(const Read& read);
  // One for each view that rises.
  std::vector<Rising> risings(const std::vector<Read>& reads) const;

  // It is empty if the facts contradict each other.
  Range range_of(ttir::ViewId view) const;

 private:
  Lane read_as_is(ttir::ViewId view, const Symbolic& offset_bytes) const;
  Lane read_any(ttir::ViewId view, const Symbolic& offset_bytes);
  Symbolic offset_in(ttir::ViewId other, const Read& read) const;
  Truth own_facts(const Facts& facts, const Read& read) const;

  const Claim& claim_;
  const std::vector<ttir::View>& views_;
  std::vector<std::vector<const Facts*>> covering_;
  std::map<std::pair<ttir::ViewId, Key>, Lane> lanes_;
  std::multimap<const Atom*, Read> reads_;
};

// All that an element of the view can hold.
Range range_of_type(const ttir::View& view);
// From the storage's data, which must be there.
Wide stored_at(const ttir::Launch& launch, const ttir::View& view, int64_t offset_bytes);

}  // namespace kvproof::proofs::triton
