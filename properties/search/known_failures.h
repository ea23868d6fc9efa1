// The failures that a team has seen and will fix later, so that they do not hide new ones.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "properties/search/report.h"

namespace kvproof::campaigns {

class KnownFailures {
 public:
  KnownFailures() = default;
  // A line has a cause, or an invariant's id for all its causes. `#` starts a comment. Throws
  // files::InputError.
  KnownFailures(const std::string& file, const std::set<std::string>& invariant_ids);

  bool contains(const Failure& failure) const;
  // The lines that match nothing in the report, and may have been fixed.
  std::vector<std::string> unseen(const Report& report) const;

 private:
  std::set<std::string> lines_;
};

}  // namespace kvproof::campaigns
