// The one search. It replays a corpus, runs new and mutated cases until the budget is spent, then
// those that the domain adds, and shrinks one failure for each finding.
#pragma once

#include <exception>
#include <span>

#include "properties/search/job.h"
#include "properties/search/plan.h"

namespace kvproof::search {

struct Outcome {
  Report report;
  std::exception_ptr error;  // What a job threw, if that ended it.
};

// The jobs have one subject. It stops soon after StopSignals has received a signal.
Outcome run(const Plan& plan, std::span<Job> jobs);

}  // namespace kvproof::search
