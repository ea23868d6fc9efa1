// An engine's history as JSON lines: a header with the deployment and the sizes, then operations.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "properties/engine/serving/history.h"

namespace kvproof::engines {

// Both throw files::InputError.
History read_history_text(std::string_view text, const std::string& name);
// None if the file is for another kind of subject.
std::optional<Deployment> deployment_of(std::string_view text, const std::string& name);

std::string to_json_lines(const History& history);

}  // namespace kvproof::engines
