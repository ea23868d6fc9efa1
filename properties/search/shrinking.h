// Makes the case of a failure small, for any domain.
#pragma once

#include <string>

#include "properties/search/job.h"
#include "properties/search/plan.h"

namespace kvproof::search {

struct FailingCase {
  std::string text;  // It ends with the operation that fails.
  Failure failure;
  std::optional<int64_t> index;  // Of the trial that found it.
  Provenance provenance;
};

// In a campaign the result has the same name, and otherwise the same cause. Once `is_stopping` says
// so, what the job throws is ignored, and the result is the best so far.
FailingCase shrunk(FailingCase first, Job& job, const Plan& plan, Seconds time,
                   const std::function<bool()>& is_stopping);

}  // namespace kvproof::search
