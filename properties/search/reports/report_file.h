// A report as JSON. It holds the failing histories themselves, so it is all that `merge` needs.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "properties/search/report.h"

namespace kvproof::search {

// A plain check leaves out what only a campaign has.
enum class Detail : uint8_t { kBrief, kWhole };

nlohmann::ordered_json to_json(const Report& report, Detail detail);
std::string to_json_text(const Report& report, Detail detail = Detail::kWhole);

// That of one shard. Throws files::InputError.
Report read_report_file(const std::string& file);

// Writes a shard's report in the folder. If that would hide the result of another campaign, the
// other's report gets a new name, which is returned. Throws std::system_error.
std::string save_report(const Report& report, const std::string& folder);

bool is_report_file_name(const std::string& name);

}  // namespace kvproof::search
