// The pieces from which reports are written for people. Each is whole lines, unless it says not.
#pragma once

#include <string>

#include "properties/search/report.h"

namespace kvproof::search {

// A failure's details, indented.
std::string detail_lines(const Failure& failure);
// As in " (shrunk from 90)", or nothing.
std::string shrunk_from(const Failure& failure, const Provenance& provenance);

// The command that replays it, or its case if that is not saved.
std::string replay_lines(const Finding& finding);
// All that a campaign says of it.
std::string finding_lines(const Finding& finding);

// As in "1,024 operations in 7 histories", with no line's end.
std::string count_words(const Report& report);
// What a pass covered, and what it did not.
std::string coverage_lines(const Report& report, bool lists_situations);

}  // namespace kvproof::search
