// Forward passes with one mistake each, in a kernel or in what it is given.
#pragma once

#include "properties/cache/implementation.h"

namespace kvproof::properties {

// The last tile of a gather looks up a page for every row, also past the end of the request.
struct LooksUpWholeTiles final : Launcher {
  void gather_kv(const RunnerContext& context, const kernels::GatherKv& kernel) const override;
};

// The path for more than 4,096 tokens starts every row at position 0.
struct IgnoresStartOfLongRows final : Launcher {
  void gather_kv(const RunnerContext& context, const kernels::GatherKv& kernel) const override;
};

// A gather steps from one value to the next as if no scales lay between them.
struct GathersWithoutScaleStride final : Launcher {
  void gather_kv(const RunnerContext& context, const kernels::GatherKv& kernel) const override;
};

// A write multiplies page and stride in 32 bits.
struct WritesAt32BitOffsets final : Launcher {
  void write_kv(const RunnerContext& context, const kernels::WriteKv& kernel) const override;
};

// A batch of nothing but padding finds its slots as they were initialised, at 0.
struct WritesDummyStepToSlotZero final : Launcher {
  void write_kv(const RunnerContext& context, const kernels::WriteKv& kernel) const override;
};

// A prefill takes the blocks of a ring to be tightly packed.
struct SeedsPackedRing final : Launcher {
  void write_entries(const RunnerContext& context,
                     const kernels::WriteEntries& kernel) const override;
};

// A ring is given the entry that is open if every draft is accepted, and the last four tokens.
struct KeepsFourTrailingTokens final : Launcher {
  void write_entries(const RunnerContext& context,
                     const kernels::WriteEntries& kernel) const override;
};

// A ring remembers only as many tokens as an entry has, drafts included.
struct HasRingOfOneEntry final : Launcher {
  void write_entries(const RunnerContext& context,
                     const kernels::WriteEntries& kernel) const override;
};

// Top-k gives slot 0 where nothing is listed.
struct ListsSlotZeroForNone final : Launcher {
  void top_k_to_slots(const RunnerContext& context,
                      const kernels::TopKToSlots<int64_t>& kernel) const override;
};

}  // namespace kvproof::properties
