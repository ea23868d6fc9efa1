// How a request gets blocks on the device, and what gives way: first droppable blocks, which go to
// the host or are lost, then the blocks of suspended requests, which can only go to the host.
#pragma once

#include <cstdint>
#include <vector>

#include "model/cache.h"

namespace kvproof::model {

// Frees a device block for each place, moving and evicting as few as it can, and none of the
// asker's. Or else it is refused for all of them. `table_rows` more are allocated with them.
Result make_room(Cache& cache, const Request& asker, const std::vector<Place>& places,
                 int32_t table_rows = 0);

// Gives the request a new block at each place, whatever it named there. Room has been made.
void allocate(Cache& cache, Request& request, const std::vector<Place>& places);

std::vector<Place> places_on_host(const Config& config, const Request& request);
// Moves those blocks to the device. Room has been made.
void onboard(Cache& cache, Request& request);

}  // namespace kvproof::model
