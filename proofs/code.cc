#include "proofs/code.h"

#include "impl/protocol.h"
#include "impl/rules.h"
#include "proofs/protocol_row.h"
#include "properties/faults/layouts.h"
#include "properties/faults/rules.h"

namespace kvproof::proofs {
namespace {

Code with_tables(GroupKind kind, void (*change)(Table&)) {
  Code code = shipped_code();
  code.table_layout = [=, sound = code.table_layout](const Sizes& sizes) {
    Table table = sound(sizes);
    if (sizes.kind == kind) change(table);
    return table;
  };
  return code;
}

void add_cache_formulas(Code& code) {
  code.table_layout = [](const Sizes& all) { return kernels::table_layout_of<I32>(all, all, all); };
  code.tensor_layout = kernels::tensor_layout_of<I32>;
  code.kv_layout = kernels::kv_layout_of<I32, Sizes>;
  code.rank_sizes = kernels::rank_sizes_of<I32, Sizes>;
  code.block_layout = kernels::block_layout_of<I32, Sizes>;
  code.copied_bytes = kernels::copied_bytes_of<I32, Sizes>;
  code.may_update = kernels::may_update<I32>;
  code.cell_write = kernels::cell_write<I32>;
  code.find_spot = kernels::find_spot<I32, ReadCell>;
  code.stored_position = kernels::stored_position<I32>;
  code.spot_to_write = kernels::spot_to_write<I32, ReadCell>;
  code.slot_to_write = kernels::slot_to_write<I32>;
  code.first_token = kernels::first_token<I32>;
  code.spot_of_slot = kernels::spot_of_slot<I32>;
  code.offset_in_tensor = kernels::offset_in_tensor<I32>;
  code.head_byte = kernels::head_byte<I32>;
  code.value_byte = kernels::value_byte<I32>;
  code.scale_byte = kernels::scale_byte<I32>;
  code.ring_byte = kernels::ring_byte<I32>;
  code.ring_row = kernels::ring_row<I32>;
}

template <class Int>
Code::Pieces<Int> shipped_pieces() {
  return {kernels::ceil_div<Int>, kernels::element_at<Int>, kernels::piece_of<Int>};
}

void add_dense_formulas(Code& code) {
  code.pieces = shipped_pieces<I32>();
  code.wide_pieces = shipped_pieces<I64>();
  code.grid_size = kernels::grid_size<I64>;
  code.grid_index = kernels::grid_index<I64>;
  code.grid_spot = kernels::grid_spot<I64>;
  code.token_bytes = kernels::token_bytes<I32>;
  code.dense_head_byte = kernels::dense_head_byte<I32>;
  code.head_run = kernels::head_run<I32>;
  code.elements_of_row = kernels::elements_of_row<I32, ReadStart>;
  code.place_in_row = kernels::place_in_row<I32>;
  code.guessed_row = kernels::guessed_row<I32>;
  code.halve_rows = kernels::halve_rows<I32, ReadStart>;
}

void add_entry_formulas(Code& code) {
  code.ring_item_count = kernels::ring_item_count<I32>;
  code.item_token_count = kernels::item_token_count<I32>;
  code.entry_item_count = kernels::entry_item_count<I32>;
  code.tokens_of_item = kernels::tokens_of_item<I32>;
  code.is_in_batch = kernels::is_in_batch<I32>;
  code.has_whole_entry = kernels::has_whole_entry<I32>;
  code.straddling_token = kernels::straddling_token<I32>;
  code.tokens_back = kernels::tokens_back<I32>;
  code.input_channel = kernels::input_channel<I32>;
  code.ring_row_back = kernels::ring_row_back<I32>;
  code.first_for_ring = kernels::first_for_ring<I32>;
  code.lane_channel = kernels::lane_channel<I32>;
  code.lane_pair = kernels::lane_pair<I32>;
  code.lane_bias = kernels::lane_bias<I32>;
  code.tile_count = kernels::tile_count<I32>;
  code.tile_of = kernels::tile_of<I32>;
  code.tile_byte = kernels::tile_byte<I32>;
}

void add_top_k_formulas(Code& code) {
  code.listed_token = kernels::listed_token<I32, ReadPick>;
  code.slot_to_attend = kernels::slot_to_attend<I32>;
  code.stretch_from = kernels::stretch_from<I32>;
  code.stretch_column = kernels::stretch_column<I32>;
  code.columns_after = kernels::columns_after<I32>;
  code.is_plain = kernels::is_plain<I32>;
  code.visibly_plain = kernels::visibly_plain<I32>;
  code.fast_cell = kernels::fast_cell<I32>;
  code.fast_slot = kernels::fast_slot<I64, I32>;
}

void add_manager(Code& code) {
  code.whole_blocks = kernels::whole_blocks<I32>;
  code.tail_tokens = kernels::tail_tokens<I32>;
  code.blocks_for = kernels::blocks_for<I32>;
  code.last_ordinal = kernels::last_ordinal<I32>;
  code.first_after_sinks = kernels::first_after_sinks<I32>;
  code.first_in_window = kernels::first_in_window<I32>;
  code.first_in_chunk = kernels::first_in_chunk<I32>;
  code.exchange_cell = impl::SoundRules::exchange_cell<I32, CellAt>;
  code.lock_finds = impl::SoundRules::lock_finds<I32>;
  code.release_finds = impl::SoundRules::release_finds<I32>;
  code.take_lock = impl::turn_lock<true, I32, CellAt, UpdateTables, Code>;
  code.release_lock = impl::turn_lock<false, I32, CellAt, UpdateTables, Code>;
  code.move_lock = impl::move_lock<ProtocolRow, Ordinal, BlockId, BlockId>;
  code.release_block = impl::release_block<ProtocolRow, Ordinal>;
  code.activate = impl::set_active<true, ProtocolRow>;
  code.leave_row = impl::leave_row<ProtocolRow>;
}

}  // namespace

Code shipped_code() {
  Code code;
  add_cache_formulas(code);
  add_dense_formulas(code);
  add_entry_formulas(code);
  add_top_k_formulas(code);
  add_manager(code);
  return code;
}

std::optional<Code> code_with_fault(std::string_view name) {
  if (name == "manager-block-table") {
    return with_tables(GroupKind::kPooled, properties::skip_expansion);
  }
  if (name == "ring-through-paged-mapper") {
    return with_tables(GroupKind::kRing, properties::map_as_pages);
  }
  if (name == "compressed-slots-by-token") {
    return with_tables(GroupKind::kCompressed, properties::count_slots_by_token);
  }
  if (name == "no-draft-columns") {
    return with_tables(GroupKind::kSsm, properties::leave_out_draft_columns);
  }
  if (name != "ssm-release-check") return {};
  Code code = shipped_code();
  code.release_finds = properties::NoExemptionForBadOrdinal::release_finds<I32>;
  return code;
}

}  // namespace kvproof::proofs
