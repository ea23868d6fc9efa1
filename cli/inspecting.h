#pragma once

#include "cli/commands.h"
#include "properties/engine/dump.h"

namespace kvproof::cli {

// Of a dump or a crash log, with the facts that the flags add. Throws InputError.
contracts::Inspection inspect_file(const Flags& flags);

}  // namespace kvproof::cli
