// The part of a command line that follows "--", which is an engine's own command, and what fits it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "cli/commands.h"

namespace kvproof::cli {

// Takes it off the arguments. Empty if there is none.
std::vector<std::string> take_engine_command(std::vector<std::string>& arguments);

// Throws if a flag that was given is for another kind of subject.
void require_to_fit_subject(const std::string& flag, bool is_geometry, const Flags& flags);

// Throws InputError in the program that has no Python.
const Host& host_of(const Flags& flags);

// As `Host::ask_engine`, for the questions whose answers are JSON.
nlohmann::ordered_json ask_engine(const Flags& flags, const std::string& question);

}  // namespace kvproof::cli
