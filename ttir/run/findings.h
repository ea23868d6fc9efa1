// What a run found, as data and in words. Each is of the machine's present program.
#pragma once

#include <vector>

#include "ttir/run/machine.h"

namespace kvproof::ttir::running {

std::vector<int64_t> index_of(int64_t lane, const std::vector<int64_t>& shape);

// Also of an access that is not aligned. `view` is none if no tensor holds the address.
Finding outside_view(const Machine& machine, OpId op, int64_t lane, ViewId view, int64_t address);
Finding wrapped_address(const Machine& machine, OpId op, int64_t lane, ViewId view, int64_t address,
                        const Overflow& overflow);
Finding race(const Machine& machine, OpId op, const LiveLane& lane, const Races::Access& earlier);
Finding failed_assertion(const Machine& machine, OpId op, int64_t lane);

}  // namespace kvproof::ttir::running
