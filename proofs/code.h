// The shipped templates, instantiated with symbolic integers. Obligations reach them only through
// this table, so that a fault or a test can put a wrong formula in the place of one.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "kernels/entry_formulas.h"
#include "kernels/layout_formulas.h"
#include "kernels/top_k_formulas.h"
#include "kvproof/config.h"
#include "proofs/machine.h"

namespace kvproof::proofs {

// One group with its pool and config, under their field names.
struct Sizes {
  GroupKind kind = GroupKind::kFull;
  bool heads_first = false;
  PageLayout page_layout = PageLayout::kLinear;
  I32 block_tokens, max_model_len, max_requests, draft_tokens;
  I32 first_block, num_blocks, host_blocks;
  I32 page_tokens, entry_tokens, ring_tokens;
  I32 kv_heads, head_bytes, latent_bytes, rope_bytes, state_bytes;
  I32 value_bytes, scale_bytes;
};

using Table = kernels::TableLayoutOf<I32>;
using Tensor = kernels::TensorLayoutOf<I32>;
using Shard = kernels::ShardOf<I32>;
using Spot = kernels::SpotOf<I32>;
using KvPart = kernels::KvPartOf<I32>;
using Range = kernels::RangeOf<I32>;
using Position = PositionOf<I32>;
using Entry = EntryOf<I32>;
using Ordinal = OrdinalOf<I32>;
using BlockId = BlockIdOf<I32>;
using PageIndex = PageIndexOf<I32>;
using Slot = SlotOf<I64>;

using ReadCell = std::function<PageIndex(I32 index)>;
using ReadPick = std::function<Entry(I32 index)>;
using ReadStart = std::function<I32(I32 row)>;
using CellAt = std::function<BlockId&(Ordinal)>;
using UpdateTables = std::function<void(BlockId)>;

class ProtocolRow;

struct Code {
  // kernels/layout_formulas.h
  std::function<Table(const Sizes&)> table_layout;
  std::function<Tensor(const Table&, I64)> tensor_layout;
  std::function<kernels::Both<KvPart>(const Sizes&)> kv_layout;
  std::function<kernels::RankSizesOf<I32>(const Sizes&, I32)> rank_sizes;
  std::function<Tensor(const Sizes&, Tier, I32)> block_layout;
  std::function<I32(const Sizes&, I32)> copied_bytes;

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
  std::function<I32(I32, I32)> whole_blocks, tail_tokens, blocks_for, last_ordinal;

  // kernels/dense_formulas.h
  template <class Int>
  struct Pieces {
    std::function<Int(Int, Int)> ceil_div, element_at;
    std::function<kernels::PieceOf<Int>(Int, Int, Int)> piece_of;
  };
  Pieces<I32> pieces;
  Pieces<I64> wide_pieces;
  std::function<I64(I64, I64)> grid_size;
  std::function<I64(I64, I64, I64)> grid_index;
  std::function<kernels::GridSpotOf<I64>(I64, I64)> grid_spot;
  std::function<I32(const KvPart&)> token_bytes;
  std::function<I64(const KvPart&, I64, I32)> dense_head_byte;
  std::function<kernels::HeadRunOf<I32>(const KvPart&)> head_run;
  std::function<Range(I32, ReadStart)> elements_of_row;
  std::function<kernels::RowPlaceOf<I32>(I32, Range, I32)> place_in_row;
  std::function<I32(I32, I32)> guessed_row;
  std::function<bool(Range&, I32, ReadStart)> halve_rows;

  // kernels/entry_formulas.h
  std::function<I32(I32, I32, I32)> ring_item_count;
  std::function<I32(I64, I64, I32)> item_token_count;
  std::function<I64(I64, I32, I32)> entry_item_count;
  std::function<Range(I64, I32, I32)> tokens_of_item;
  std::function<bool(I32, I32)> is_in_batch, has_whole_entry;
  std::function<I32(Range, Position, I32)> straddling_token;
  std::function<I32(I32, I32, I32)> tokens_back;
  std::function<I64(I32, I32)> input_channel;
  std::function<I32(Position, I32, I32)> ring_row_back;
  std::function<I32(Range, I32, I32)> first_for_ring;
  std::function<I32(I32, I32, I32)> lane_channel;
  std::function<kernels::GridSpotOf<I32>(I32, I32, I32)> lane_pair;
  std::function<I32(I32, I32, I32, I32, I32)> lane_bias;
  std::function<I32(I32, I32)> tile_count;
  std::function<kernels::TileOf<I32>(I32)> tile_of;
  std::function<I64(I64, I32)> tile_byte;

  // kernels/top_k_formulas.h
  std::function<kernels::StretchOf<I32>(I32, I32, I32)> stretch_from;
  std::function<I64(I32, I32, I32, I32)> stretch_column;
  std::function<kernels::PieceOf<I32>(I32, I32)> columns_after;
  std::function<bool(const Table&)> is_plain;
  std::function<Table(Table)> visibly_plain;
  std::function<I32(const Table&, I32, Position)> fast_cell;
  std::function<I64(const Table&, I32, Position, PageIndex, I32, I64, I64&)> fast_slot;

  // impl/rules.h
  std::function<BlockId(Ordinal, BlockId, CellAt)> exchange_cell;
  std::function<bool(BlockId)> lock_finds;
  std::function<bool(Ordinal, BlockId, BlockId)> release_finds;

  // impl/protocol.h. The first two take the rules above from a Code.
  std::function<bool(const Code&, Ordinal, BlockId, CellAt, UpdateTables)> take_lock, release_lock;
  std::function<void(ProtocolRow&, Ordinal, BlockId, BlockId)> move_lock;
  std::function<void(ProtocolRow&, Ordinal)> release_block;
  std::function<void(ProtocolRow&)> activate;
  std::function<void(ProtocolRow&, bool)> leave_row;
};

Code shipped_code();

// Returns nothing for a fault that does not change the code above.
std::optional<Code> code_with_fault(std::string_view name);

}  // namespace kvproof::proofs
