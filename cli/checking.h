#pragma once

#include "cli/report.h"

namespace kvproof::cli {

// On the backend of the flags. A failure is saved.
search::Report check_and_shrink(const properties::History& history, const Flags& flags,
                                Console& console);

}  // namespace kvproof::cli
