// Checking histories on tapes.
#pragma once

#include <optional>

#include "properties/cache/checker.h"
#include "properties/cache/tapes/deck.h"

namespace kvproof::properties {

// Checks the manager, and puts the device's work and checks on a new tape. The verdict is a pass
// only once that tape has played without an alarm. Returns none, and leaves no tape, if the history
// is unfit for one or fails on the host. Its kernel inputs are not looked at.
std::optional<Verdict> put_on_tape(const History& history, const Implementation& implementation,
                                   Deck& deck, const Observer& observer = nullptr);

// Plays the history's tape alone. After an alarm it plays the same work again, an operation at a
// time, for the host to say what is wrong. A history that gets no tape has no failure. The deck
// must be empty.
std::optional<Failure> check_on_tape(const History& history, const Implementation& implementation,
                                     Deck& deck);

}  // namespace kvproof::properties
