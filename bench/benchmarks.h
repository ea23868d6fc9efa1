// What `scripts/bench` times. docs/figures.md has the method.
#pragma once

#include <cstdint>

namespace kvproof::bench {

// Without a GPU, there are none.
void register_kernels();
// Those on the trace need KVPROOF_DATA.
void register_manager();

// Calls of operator new in this process so far.
int64_t allocation_count();

}  // namespace kvproof::bench
