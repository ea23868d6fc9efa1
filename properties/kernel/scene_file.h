// A kernel's case as JSON Lines: a header, then one row of the step a line. docs/files.md has the
// format.
#pragma once

#include <string>
#include <string_view>

#include "properties/kernel/contracts.h"
#include "properties/search/settings.h"

namespace kvproof::contracts {

// Throws files::InputError, also for a scene that the contract or the conventions do not allow.
Scene read_scene_text(std::string_view text, const std::string& name, const Contract& contract,
                      const Conventions& conventions);

std::string to_json_lines(const Scene& scene, const Contract& contract,
                          const search::Settings& settings);

}  // namespace kvproof::contracts
