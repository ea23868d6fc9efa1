// A manager's history as JSON Lines. docs/files.md has the format.
#pragma once

#include <string>
#include <string_view>

#include "properties/manager/history.h"

namespace kvproof::managers {

// Both throw files::InputError.
History read_history_file(const std::string& file);
History read_history_text(std::string_view text, const std::string& name = "a history");

std::string to_json_lines(const History& history);

}  // namespace kvproof::managers
