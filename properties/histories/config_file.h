// A Config as JSON: a file of its own, or the header of a history. docs/files.md has the format.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/files/json_input.h"
#include "kvproof/config.h"

namespace kvproof::properties {

// These throw InputError, also for a config that is not valid.
Config read_config(const files::Field& field);
Config read_config_file(const std::string& file);

nlohmann::ordered_json to_json(const Config& config);

// In the order of the enum.
const std::vector<std::string>& fp8_format_names();

}  // namespace kvproof::properties
