// Joins what the shards of a campaign left.
#pragma once

#include <string>
#include <vector>

#include "properties/search/report.h"

namespace kvproof::campaigns {

struct ShardFiles {
  std::vector<std::string> reports;
  std::vector<std::string> histories;
};

// A path is a report, or a folder with reports and histories at any depth. All throw
// files::InputError.
ShardFiles find_shard_files(const std::vector<std::string>& paths);
// A shard that is missing is a problem of the result's. Its groups have no file yet.
Report merge_reports(const std::vector<std::string>& report_files);
// Adds the histories that the corpus lacks. One that cannot be written is a problem of the
// report's.
void join_corpus(const std::vector<std::string>& history_files, const std::string& corpus,
                 Report& report);

}  // namespace kvproof::campaigns
