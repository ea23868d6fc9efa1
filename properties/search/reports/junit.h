// A report as JUnit XML, which CI services show.
#pragma once

#include <string>

#include "properties/search/report.h"

namespace kvproof::search {

// One test for the run, in error if it was cut short, and one for each finding: failed, or skipped
// if it is known.
std::string to_junit(const Report& report);

}  // namespace kvproof::search
