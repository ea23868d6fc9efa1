// Runs histories until one fails, shrinks it and says what happened. How a history is run is the
// caller's business, since a Python manager may live in another process.
#pragma once

#include <functional>
#include <string>

#include "properties/manager/verdict.h"

namespace kvproof::managers {

struct Subject {
  std::string name;
  Declaration declaration;
  std::function<Verdict(const History&)> run;
};

// Throws as `check_manager` does.
Report search(const Subject& subject, const Options& options);

}  // namespace kvproof::managers
