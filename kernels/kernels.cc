// Compiled once per backend.
#include "kernels/copy.h"
#include "kernels/gather_entries.h"
#include "kernels/instantiate.h"
#include "kernels/kv.h"
#include "kernels/pooled.h"
#include "kernels/tables.h"
#include "kernels/top_k.h"

KVPROOF_KERNEL(kvproof::kernels::UpdateTables);
KVPROOF_KERNEL(kvproof::kernels::MapSlots);
KVPROOF_KERNEL(kvproof::kernels::WriteKv);
KVPROOF_KERNEL(kvproof::kernels::WriteKvFp8);
KVPROOF_KERNEL(kvproof::kernels::GatherKv);
KVPROOF_KERNEL(kvproof::kernels::WriteEntries);
KVPROOF_KERNEL(kvproof::kernels::GatherEntries);
KVPROOF_KERNEL(kvproof::kernels::ExpandTopK);
KVPROOF_KERNEL(kvproof::kernels::TopKToSlots<int32_t>);
KVPROOF_KERNEL(kvproof::kernels::TopKToSlots<int64_t>);
KVPROOF_KERNEL(kvproof::kernels::CopyBlocks);
