// vLLM's own spellings of the geometry flags. Both functions throw InputError.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"

namespace kvproof::cli {

// The arguments in the one spelling that the parser knows. An engine's command is not among them.
std::vector<std::string> respelled(const std::vector<std::string>& arguments);

// Sets the drafter, and the count of its tokens.
void take_speculative_config(const std::string& text, Flags& flags);

}  // namespace kvproof::cli
