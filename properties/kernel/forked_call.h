// Runs one call in a fork of this process, which is ended if it takes much memory or time.
//
// That makes a pool that is larger than memory safe to hand to a subject that may copy it.
#pragma once

#include "properties/kernel/domain.h"

namespace kvproof::contracts {

// A crash is a trouble. Whatever else keeps the call from returning is a reason to decline it.
Observation run_forked(const KernelSubject& subject, const Case& call, search::Seconds limit);

}  // namespace kvproof::contracts
