// What histories can reach with a manager, given what it declares.
#pragma once

#include <string>
#include <vector>

#include "kvproof/check_manager.h"
#include "properties/search/domain.h"

namespace kvproof::managers {

// The declaration is a completed one. A manager that `schedules` chooses its own batches.
search::Aims aims_of(const Declaration& declaration, bool schedules);
// What no history tries, since the manager does not declare it.
std::vector<std::string> undeclared_features(const Declaration& declaration);

}  // namespace kvproof::managers
