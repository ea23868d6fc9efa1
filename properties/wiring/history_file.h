// A history of a user's wiring as JSON Lines. docs/files.md has the format.
#pragma once

#include <string>
#include <string_view>

#include "properties/search/settings.h"
#include "properties/wiring/plan.h"

namespace kvproof::wiring {

// Throws files::InputError.
History read_history_text(std::string_view text, const std::string& name, const Shape& shape);

std::string to_json_lines(const History& history, const search::Settings& settings);

}  // namespace kvproof::wiring
