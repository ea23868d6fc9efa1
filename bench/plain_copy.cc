// Compiled once per backend.
#include "bench/plain_copy.h"

#include "kernels/instantiate.h"

KVPROOF_KERNEL(kvproof::bench::PlainCopy);
