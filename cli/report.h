// What the commands that search print, and the statuses that they end with.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "base/files/shell_word.h"
#include "base/words.h"
#include "cli/commands.h"
#include "properties/cache/counterexample.h"
#include "properties/search/known_failures.h"
#include "properties/search/progress.h"

namespace kvproof::cli {

using files::shell_word;
using properties::with_commas;
using search::Progress;

Exit exit_of(const search::Report& report);

// As a plain check does.
void print_brief(const search::Report& report, const Flags& flags, Console& console);
// Only its failure, if any, with the command that replays it.
void print_failure(const search::Report& report, Console& console);
// As a campaign does.
void print_whole(const search::Report& report, const search::KnownFailures& known,
                 const Flags& flags, Console& console);

// For one that no search has found. It is saved under `--out`, or else given in the notes.
void add_counterexample(search::Report& report, const properties::Counterexample& found,
                        const Flags& flags, Console& console);
// A plain check's failure that could not be saved goes to the notes.
void note_if_unsaved(const search::Report& report, Console& console);

// As `--html`. Should that fail, a run that held becomes undecided.
Exit save_picture(const std::string& page, Exit exit, const Flags& flags, Console& console);

void print_json(const nlohmann::ordered_json& value, Console& console);

}  // namespace kvproof::cli
