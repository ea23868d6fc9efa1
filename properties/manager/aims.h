// What histories can reach with a manager, given what it declares.
#pragma once

#include <string>
#include <vector>

#include "kvproof/check_manager.h"
#include "properties/search/domain.h"

namespace kvproof::managers {

inline constexpr char kRunsToItsEnd[] = "every request runs to its end";
inline constexpr char kLongContext[] = "a context is past 4,096 tokens";
inline constexpr char kLongestContext[] = "a context is past 2^16 tokens";
inline constexpr char kManyRequests[] = "more than 128 requests run";
inline constexpr char kHighBlock[] = "a block id is past 2^16";
inline constexpr char kFirstStateIsRead[] = "a state starts from zeros";

// The declaration is a completed one. A manager that `schedules` chooses its own batches.
search::Aims aims_of(const Declaration& declaration, bool schedules);
// What no history tries, since the manager does not declare it.
std::vector<std::string> undeclared_features(const Declaration& declaration);

}  // namespace kvproof::managers
