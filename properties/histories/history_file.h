// A History as JSON Lines: a header, then one operation a line. docs/files.md has the format.
#pragma once

#include <string>

#include "base/files/json_input.h"
#include "properties/histories/history.h"

namespace kvproof::properties {

// These throw InputError.
Operation read_operation(files::Object& fields);
History read_history_file(const std::string& file);
History read_history_text(std::string_view text, const std::string& name = "a history");

std::string to_json_line(const Operation& operation);
std::string to_json_lines(const History& history);

}  // namespace kvproof::properties
