// A History as JSON Lines: a header, then one operation a line. docs/files.md has the format.
#pragma once

#include <string>

#include "properties/history.h"

namespace kvproof::cli {

// Throws InputError.
properties::History read_history_file(const std::string& file);

std::string to_json_lines(const properties::History& history);

}  // namespace kvproof::cli
