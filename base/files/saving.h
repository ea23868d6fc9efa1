// Writes files so that a kill or a full disk leaves none half written.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kvproof::files {

// Both make the folder if need be, and throw std::system_error.
void save(const std::filesystem::path& file, std::string_view text);
// Returns the path, which is the one below.
std::string save_history(const std::filesystem::path& folder, std::string_view label,
                         std::string_view text);

// The same for the same text.
std::filesystem::path history_path(const std::filesystem::path& folder, std::string_view label,
                                   std::string_view text);

}  // namespace kvproof::files
