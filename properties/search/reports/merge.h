// Joins what the shards of a campaign left.
#pragma once

#include <string>
#include <vector>

#include "properties/search/known_failures.h"

namespace kvproof::search {

struct ShardFiles {
  std::vector<std::string> reports;
  std::vector<std::string> histories;
};

// A path is a report, or a folder with reports and histories at any depth. All throw
// files::InputError.
ShardFiles find_shard_files(const std::vector<std::string>& paths);
// A shard that is missing is a problem of the result's. Its findings have no file yet. Without
// `known`, they are known if their shards took them to be.
Report merge_reports(const std::vector<std::string>& report_files,
                     const std::optional<KnownFailures>& known);
// Adds the histories that the corpus lacks. One that cannot be written is a problem of the
// report's.
void join_corpus(const std::vector<std::string>& history_files, const std::string& corpus,
                 Report& report);

}  // namespace kvproof::search
