// The failures that a team has seen and will fix later, so that they do not hide new ones.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "properties/search/report.h"

namespace kvproof::search {

// A line is the name of one finding, or a cause for all its places, or a rule for all its causes.
class KnownFailures {
 public:
  KnownFailures() = default;
  explicit KnownFailures(std::set<std::string> lines) : lines_(std::move(lines)) {}
  // `#` starts a comment. Throws files::InputError.
  static KnownFailures read(const std::string& file);

  bool contains(const Failure& failure) const;
  // On the lines that match nothing in the report, and those that match several findings.
  std::vector<std::string> notes_on(const Report& report) const;

 private:
  std::set<std::string> lines_;
};

}  // namespace kvproof::search
