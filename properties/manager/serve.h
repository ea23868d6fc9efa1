// One history on a new manager.
#pragma once

#include <optional>

#include "properties/manager/history.h"
#include "properties/manager/recorder.h"
#include "properties/search/verdict.h"

namespace kvproof::managers {

struct Serving {
  // With one, the history is optional. It claims nothing if it would take more of the processor's
  // time, or if the factory refuses its limits.
  std::optional<search::Seconds> most_time;
  Recorder* recorder = nullptr;
};

search::Verdict serve(const Factory& factory, const History& history, const Serving& serving = {});

}  // namespace kvproof::managers
