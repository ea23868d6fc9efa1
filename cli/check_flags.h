// What the flags of the commands that run histories stand for.
#pragma once

#include <optional>

#include "cli/commands.h"
#include "properties/cache/campaign.h"
#include "properties/histories/features.h"

namespace kvproof::cli {

properties::Implementation implementation_of(const Flags& flags);
// Throws InputError if `--features` names one that the layout has switched off.
std::optional<properties::Features> features_of(const Flags& flags,
                                                const std::optional<Config>& layout);
// `--time`, or the default if there is no budget at all.
std::optional<properties::Seconds> time_of(const Flags& flags);
// `--seed`, or a random one.
uint64_t seed_of(const Flags& flags);

}  // namespace kvproof::cli
