// A report as JSON. It holds the failing histories themselves, so it is all that `merge` needs.
#pragma once

#include <string>

#include "properties/search/report.h"

namespace kvproof::campaigns {

std::string to_json_text(const Report& report);

// That of one shard. Throws files::InputError.
Report read_report_file(const std::string& file);

// What a shard calls its own. No two shards of a campaign share one.
std::string report_file_name(Shard shard);
bool is_report_file_name(const std::string& name);

}  // namespace kvproof::campaigns
