// Guesses what a misspelt name was meant to be.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kvproof::files {

// The nearest of the names, if any is near. Case does not count.
std::optional<std::string> nearest(std::string_view typed, const std::vector<std::string>& names);

// As in `did you mean "salt"? `, or nothing.
std::string suggestion(std::string_view typed, const std::vector<std::string>& names);

}  // namespace kvproof::files
