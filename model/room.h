// How a request gets blocks on the device. Droppable blocks make room first: they go to the host,
// or are lost. Next come the blocks of suspended requests, which can only go to the host.
#pragma once

#include <cstdint>
#include <vector>

#include "model/cache.h"

namespace kvproof::model {

// Frees one device block for each place, and checks that `table_rows` rows are free. It moves and
// evicts as few blocks as it can, and none of the asker's. Without room for everything, it refuses.
Result make_room(Cache& cache, const Request& asker, const std::vector<Place>& places,
                 int32_t table_rows = 0);

// Gives the request a new block at each place, replacing any that it had there. Call `make_room`
// first.
void allocate(Cache& cache, Request& request, const std::vector<Place>& places);

std::vector<Place> places_on_host(const Config& config, const Request& request);
// Moves those blocks to the device. Room has been made.
void onboard(Cache& cache, Request& request);

}  // namespace kvproof::model
