// Compares what came of a case with what it expects.
#pragma once

#include <optional>

#include "properties/kernel/case.h"

namespace kvproof::contracts {

// The place of a failure is the argument that is wrong.
std::optional<search::Failure> judge(const Case& expected, Observation observation);

}  // namespace kvproof::contracts
