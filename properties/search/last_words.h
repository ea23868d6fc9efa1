// Turns the end of a worker in C++ into a failure that says where it was.
#pragma once

#include <string>

#include "properties/search/verdict.h"
#include "properties/search/whereabouts.h"

namespace kvproof::search {

// For the worker: from now on, a fatal signal leaves the stack in its whereabouts.
void note_stack_on_fatal_signals();

// For a process that it was forked from, where its addresses mean the same. `status` is waitpid's.
Failure crash_of(int status, const SharedWhereabouts& whereabouts);
Failure hang_of(Seconds timeout, const SharedWhereabouts& whereabouts);

}  // namespace kvproof::search
