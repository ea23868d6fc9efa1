// The fields of a KernelInput and of its parts, once for reading, writing and shrinking. Each
// function calls `visit(name in a file, field)`.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "properties/histories/kernel_inputs/input.h"

namespace kvproof::properties {

void for_each_field(KernelInput::Cell& cell, auto visit) {
  visit("group", cell.group);
  visit("table_row", cell.table_row);
  visit("ordinal", cell.ordinal);
  visit("block", cell.block);
}

void for_each_field(BatchRow& row, auto visit) {
  visit("table_row", row.table_row);
  visit("first_position", row.first_position);
  visit("token_count", row.token_count);
  visit("draft_tokens", row.draft_tokens);
}

void for_each_field(KernelInput::Copy& copy, auto visit) {
  visit("source", copy.source);
  visit("destination", copy.destination);
}

void for_each_field(KernelInput::StraySlot& stray, auto visit) {
  visit("token", stray.token);
  visit("slot", stray.slot);
}

void for_each_field(KernelInput::Query& query, auto visit) {
  visit("position", query.position);
  visit("picks", query.picks);
}

void for_each_field(KernelInput::Selection& selection, auto visit) {
  visit("table_row", selection.table_row);
  visit("tokens", selection.tokens);
}

inline bool has_config(KernelId kernel) { return kernel != KernelId::kExpandTopK; }

// Those that the input's kernel has, apart from `kernel` and `config`. Long lists come first.
void for_each_field(KernelInput& input, auto visit) {
  using enum KernelId;
  const auto of = [&](std::initializer_list<KernelId> kernels, const char* name, auto& field) {
    if (std::ranges::count(kernels, input.kernel) > 0) visit(name, field);
  };
  of({kMapSlots, kWriteKv, kWriteKvFp8, kGatherKv, kWriteEntries, kGatherEntries}, "batch",
     input.batch);
  of({kUpdateTables}, "updates", input.updates);
  of({kCopyBlocks}, "copies", input.copies);
  of({kWriteKv, kWriteKvFp8}, "stray_slots", input.stray_slots);
  of({kExpandTopK}, "queries", input.queries);
  of({kTopKToSlots32, kTopKToSlots64}, "selections", input.selections);
  if (has_config(input.kernel)) {
    visit("cells", input.cells);
    visit("stale_sides", input.stale_sides);
    visit("data_seed", input.data_seed);
  }
  if (!traits_of(input.kernel).kinds.empty()) visit("group", input.group);
  if (traits_of(input.kernel).has_ranks) visit("rank", input.rank);
  of({kMapSlots, kWriteKv, kWriteKvFp8, kGatherKv, kGatherEntries, kExpandTopK}, "spare",
     input.spare);
  of({kWriteKvFp8}, "fp8_format", input.fp8_format);
  of({kWriteKvFp8}, "first_scales", input.first_scales);
  of({kWriteKvFp8}, "second_scales", input.second_scales);
  of({kWriteEntries}, "fp8_limit", input.fp8_limit);
  of({kExpandTopK, kTopKToSlots32, kTopKToSlots64}, "width", input.width);
  of({kExpandTopK}, "entry_tokens", input.entry_tokens);
  of({kTopKToSlots32, kTopKToSlots64}, "stride_padding", input.stride_padding);
  of({kTopKToSlots32, kTopKToSlots64}, "compacts", input.compacts);
}

}  // namespace kvproof::properties
