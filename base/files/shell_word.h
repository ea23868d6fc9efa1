// Users' text stays text in the commands that reports print.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kvproof::files {

// A path as one word of a shell command.
std::string shell_word(const std::string& path);

// Arguments as a part of a command. Unlike a path, one of them may start with a dash.
std::string shell_words(const std::vector<std::string>& arguments);
// The other way round. Nothing is expanded. None if a quote is not closed.
std::optional<std::vector<std::string>> read_shell_words(const std::string& text);

}  // namespace kvproof::files
