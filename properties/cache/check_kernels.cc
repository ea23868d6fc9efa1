// Compiled once per backend.
#include "properties/cache/check_kernels.h"

#include "kernels/instantiate.h"
#include "properties/cache/tapes/byte_kernels.h"

KVPROOF_KERNEL(kvproof::properties::WriteStamps);
KVPROOF_KERNEL(kvproof::properties::CheckStamps);
KVPROOF_KERNEL(kvproof::properties::CheckEntries);
KVPROOF_KERNEL(kvproof::properties::PickSlots);
KVPROOF_KERNEL(kvproof::properties::Stall);
KVPROOF_KERNEL(kvproof::properties::AdoptWrites);
KVPROOF_KERNEL(kvproof::properties::FindChange);
KVPROOF_KERNEL(kvproof::properties::MoveBytes);
KVPROOF_KERNEL(kvproof::properties::FillBytes);
KVPROOF_KERNEL(kvproof::properties::ExpectBytes);
