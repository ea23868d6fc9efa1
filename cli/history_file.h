// A History as JSON Lines: a header, then one operation a line. docs/files.md has the format.
#pragma once

#include <string>

#include "cli/input.h"
#include "properties/histories/history.h"

namespace kvproof::cli {

// These throw InputError.
Operation read_operation(Object& fields);
properties::History read_history_file(const std::string& file);
properties::History read_history_text(std::string_view text, const std::string& name = "a history");

std::string to_json_line(const Operation& operation);
std::string to_json_lines(const properties::History& history);

}  // namespace kvproof::cli
