// The shipped templates, instantiated with symbolic integers. Obligations reach them only through
// this table, so that a fault or a test can put a wrong formula in the place of one.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "kernels/lookup.h"
#include "kvproof/config.h"
#include "proofs/machine.h"

namespace kvproof::proofs {

// One group with its pool and config, under their field names.
struct Sizes {
  GroupKind kind = GroupKind::kFull;
  bool heads_first = false;
  PageLayout page_layout = PageLayout::kLinear;
  I32 block_tokens, max_model_len, max_requests, draft_tokens;
  I32 first_block, num_blocks;
  I32 page_tokens, entry_tokens, ring_tokens;
  I32 kv_heads, head_bytes, latent_bytes, rope_bytes, state_bytes;
  I32 value_bytes, scale_bytes;
};

using Table = kernels::TableLayoutOf<I32>;
using Tensor = kernels::TensorLayoutOf<I32>;
using Shard = kernels::ShardOf<I32>;
using Spot = kernels::SpotOf<I32>;
using KvPart = kernels::KvPartOf<I32>;
using Position = PositionOf<I32>;
using Entry = EntryOf<I32>;
using Ordinal = OrdinalOf<I32>;
using BlockId = BlockIdOf<I32>;
using PageIndex = PageIndexOf<I32>;
using Slot = SlotOf<I64>;

using ReadCell = std::function<PageIndex(I32 index)>;
using ReadPick = std::function<Entry(I32 index)>;
using CellAt = std::function<BlockId&(Ordinal)>;

struct Code {
  // kernels/layout_formulas.h
  std::function<Table(const Sizes&)> table_layout;
  std::function<Tensor(const Table&, I64)> tensor_layout;
  std::function<kernels::Both<KvPart>(const Sizes&)> kv_layout;

  // kernels/lookup.h
  std::function<bool(const Table&, I32, Ordinal, BlockId)> may_update;
  std::function<kernels::CellWriteOf<I32>(const Table&, I32, Ordinal, BlockId, I32)> cell_write;
  std::function<Spot(const Table&, I32, Position, ReadCell)> find_spot;
  std::function<Position(const Shard&, Position)> stored_position;
  std::function<Spot(const Table&, I32, Position, I32, I32, ReadCell)> spot_to_write;
  std::function<Slot(const Table&, Spot, Position)> slot_to_write;
  std::function<Position(Entry, I32)> first_token;
  std::function<Spot(const Tensor&, Slot)> spot_of_slot;
  std::function<I64(const Tensor&, PageIndex, I32)> offset_in_tensor;
  std::function<Position(Position, I32, I32, I32, ReadPick)> listed_token;
  std::function<Slot(Spot, I32, I64)> slot_to_attend;

  // kernels/formulas.h
  std::function<I32(const KvPart&, I32, I32)> head_byte;
  std::function<I32(PageLayout, I32, I32)> value_byte;
  std::function<I32(I32, I32)> scale_byte;
  std::function<I32(I32, I32, I32)> ring_byte;
  std::function<I32(Position, I32)> ring_row;
  std::function<Ordinal(I32, I32)> first_after_sinks;
  std::function<Ordinal(I32, I32, I32)> first_in_window;
  std::function<Ordinal(I32, I32, I32)> first_in_chunk;

  // impl/rules.h
  std::function<BlockId(Ordinal, BlockId, CellAt)> exchange_cell;
  std::function<bool(BlockId)> lock_finds;
  std::function<bool(Ordinal, BlockId, BlockId)> release_finds;
};

Code shipped_code();

// Returns nothing for a fault that does not change the code above.
std::optional<Code> code_with_fault(std::string_view name);

}  // namespace kvproof::proofs
