// What the flags of the commands that run histories stand for.
#pragma once

#include <optional>

#include "cli/commands.h"
#include "properties/cache/domain.h"

namespace kvproof::cli {

properties::Implementation implementation_of(const Flags& flags);
// Throws InputError if `--features` names one that the layout has switched off.
properties::CacheSubject cache_subject_of(const Flags& flags);

// That of a plain check. Without `--seed`, each call draws one.
search::Plan plan_of(const Flags& flags);
std::optional<search::KnownFailures> known_of(const Flags& flags);

}  // namespace kvproof::cli
