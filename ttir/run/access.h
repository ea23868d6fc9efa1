// One load, store or atomic, from its lanes' addresses to their bytes, with every check between.
#pragma once

#include <span>

#include "ttir/run/machine.h"

namespace kvproof::ttir::running {

struct Access {
  OpId op;
  int64_t lanes;
  int32_t bytes;  // Of each lane.
  RegisterId pointers;
  RegisterId mask;  // Or none.

  // Of the first `count` lanes, those that are not masked off. Throws Stop if an address has
  // wrapped or left its view.
  std::span<const LiveLane> checked_lanes(Machine& machine, int64_t count) const;

  // Throws Stop if two lanes would store different values to one place.
  void check_lanes_agree(Machine& machine, std::span<const LiveLane> live,
                         const Column& values) const;

  // Throws Stop if a lane races with an earlier program. `changed_bits` gives, for each lane of
  // `live`, the bits that it would change, or is null if there are none.
  void check_programs_agree(Machine& machine, std::span<const LiveLane> live, Use use,
                            const int64_t* changed_bits) const;
};

}  // namespace kvproof::ttir::running
