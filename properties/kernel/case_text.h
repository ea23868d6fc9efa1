// A case for people.
#pragma once

#include <string>

#include "properties/kernel/case.h"

namespace kvproof::contracts {

// Every argument, and each output as expected and as found. Long arrays are cut short.
std::string case_text(const Case& shown, const Observation& observation);

}  // namespace kvproof::contracts
