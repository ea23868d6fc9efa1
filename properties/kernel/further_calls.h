// The calls that follow a contract's own, where the subject can take them.
//
// With n calls of its own, a scene numbers the enlarged ones from n + 1, those with a window from
// 2n + 1, and the guarded one 3n + 1. A failure keeps that number.
#pragma once

#include <vector>

#include "properties/kernel/domain.h"

namespace kvproof::contracts {

inline constexpr int64_t kLargePoolElements = int64_t{1} << 32;

// From the first to the last of its smallest pool. Zero without one.
int64_t pool_elements(const Case& call);

// The same scene with its blocks past 2^32 elements of each pool, as far as `max_slots` allows.
std::vector<Case> enlarged_calls(const KernelSubject& subject, Scene scene, const Case& first,
                                 bool only_first);
// The same rows under a window. The blocks behind it may be released.
Scene with_a_window(Scene scene);
// Without zones, so that each array can lie against a guard page.
Case guarded_call(const KernelSubject& subject, const Scene& scene);
// What it means that the subject touched this byte outside the call's memory.
search::Failure stray_access(const Case& call, Byte byte);

Case numbered_call(const KernelSubject& subject, const Scene& scene, int64_t number);

}  // namespace kvproof::contracts
