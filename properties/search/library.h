// A plain check as a library's function runs it: on the caller's thread, with one text as its
// result.
#pragma once

#include <string>

#include "properties/search/search.h"

namespace kvproof::search {

struct Conclusion {
  std::optional<Finding> finding;
  bool is_undecided = false;  // Nothing failed, but it is no pass.
  std::string text;
  int64_t histories = 0;
  int64_t operations = 0;
  Counts reached;  // Only those that were.

  std::string rule() const { return finding ? finding->failure.rule : ""; }
  std::string file() const { return finding ? finding->file : ""; }
};

// Runs the file `replay` in place of the plan's cases, unless that is empty. A long check shows its
// progress if standard error is a terminal. Throws what the domain throws.
Conclusion conclude(Job job, Plan plan, const std::string& replay);

// For a subject in C++, which runs in a forked worker if there is a time-out.
Conclusion conclude(const std::shared_ptr<AnyDomain>& domain, Seconds timeout, Plan plan,
                    const std::string& replay);

}  // namespace kvproof::search
