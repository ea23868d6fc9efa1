// Compares what came of a case with what it expects.
#pragma once

#include <optional>
#include <string>

#include "properties/kernel/case.h"

namespace kvproof::contracts {

struct Verdict {
  std::string rule;
  std::string text;  // The place and both sides.
};

std::optional<Verdict> judge(const Case& expected, Observation observation);

}  // namespace kvproof::contracts
