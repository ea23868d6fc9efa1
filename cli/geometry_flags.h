// The config that the geometry flags describe.
#pragma once

#include <optional>

#include "cli/commands.h"
#include "kvproof/config.h"

namespace kvproof::cli {

// None if the flags name no layout. Throws InputError.
std::optional<Config> config_of(const Flags& flags);

}  // namespace kvproof::cli
