#include "proofs/code.h"

#include "impl/rules.h"
#include "kernels/layout_formulas.h"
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

}  // namespace

Code shipped_code() {
  return {
      .table_layout = [](const Sizes& all) { return kernels::table_layout_of<I32>(all, all, all); },
      .tensor_layout = kernels::tensor_layout_of<I32>,
      .kv_layout = [](const Sizes& all) { return kernels::kv_layout_of<I32>(all); },
      .may_update = kernels::may_update<I32>,
      .cell_write = kernels::cell_write<I32>,
      .find_spot = kernels::find_spot<I32, ReadCell>,
      .stored_position = kernels::stored_position<I32>,
      .spot_to_write = kernels::spot_to_write<I32, ReadCell>,
      .slot_to_write = kernels::slot_to_write<I32>,
      .first_token = kernels::first_token<I32>,
      .spot_of_slot = kernels::spot_of_slot<I32>,
      .offset_in_tensor = kernels::offset_in_tensor<I32>,
      .listed_token = kernels::listed_token<I32, ReadPick>,
      .slot_to_attend = kernels::slot_to_attend<I32>,
      .head_byte = kernels::head_byte<I32>,
      .value_byte = kernels::value_byte<I32>,
      .scale_byte = kernels::scale_byte<I32>,
      .ring_byte = kernels::ring_byte<I32>,
      .ring_row = kernels::ring_row<I32>,
      .first_after_sinks = kernels::first_after_sinks<I32>,
      .first_in_window = kernels::first_in_window<I32>,
      .first_in_chunk = kernels::first_in_chunk<I32>,
      .exchange_cell = impl::SoundRules::exchange_cell<I32, CellAt>,
      .lock_finds = impl::SoundRules::lock_finds<I32>,
      .release_finds = impl::SoundRules::release_finds<I32>};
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
