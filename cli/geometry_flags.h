// The layout that the geometry flags describe. All of these throw InputError.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "cli/commands.h"
#include "proofs/geometry.h"

namespace kvproof::cli {

// The flags that a command can use even without --model, --preset or --config.
using Standalone = std::initializer_list<std::string_view>;

// Reads --model, if it is given. Where its layout is a guess, the command's output says so.
Exit run_with_model(Exit (*command)(const Flags&, Console&), Flags flags, Console console);

// Right or wrong.
proofs::Layout layout_of(const Flags& flags, Standalone standalone);

// Why the cache would refuse the layout, if it would. It must have a config.
std::optional<std::string> flaw_of(const proofs::Layout& layout);

// None if the flags name no layout. Refuses a wrong one.
std::optional<Config> config_of(const Flags& flags, Standalone standalone);

}  // namespace kvproof::cli
