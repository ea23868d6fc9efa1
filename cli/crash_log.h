// Reads what vLLM logs when a step raises (its logging_utils/dump_input.py), as people paste it.
#pragma once

#include <string_view>
#include <vector>

#include "properties/engine/dump_schedule.h"

namespace kvproof::cli {

// One for each step that is dumped. Several engines may write to one log.
std::vector<contracts::Schedule> read_crash_log(std::string_view text);

}  // namespace kvproof::cli
