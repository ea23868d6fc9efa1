// Users' text stays text in the commands that reports print.
#pragma once

#include <string>

namespace kvproof::files {

// A path as one word of a shell command.
std::string shell_word(const std::string& path);

}  // namespace kvproof::files
