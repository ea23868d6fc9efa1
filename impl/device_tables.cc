#include "impl/device_tables.h"

#include <algorithm>

#include "kernels/tables.h"

namespace kvproof::impl {

DeviceTables::DeviceTables(kernels::Device& device, std::span<const kernels::TableLayout> layouts)
    : device_(device),
      cells_(device),
      device_tables_(device),
      device_draft_tokens_(device),
      rows_(device),
      slots_(device) {
  int64_t cells = 0;
  for (const kernels::TableLayout& layout : layouts) {
    tables_.push_back({layout, {nullptr, int64_t{layout.rows} * layout.columns}});
    cells += tables_.back().cells.size;
  }
  PageIndex* next = cells_.resize(cells).data;
  static_assert(kBadPageIndex.value == -1);
  cells_.fill_bytes(0xFF);
  for (kernels::TableView& table : tables_) {
    table.cells.data = next;
    next += table.cells.size;
  }
  device_tables_.assign(tables_);
}

void DeviceTables::update(kernels::Span<const TableUpdate> updates, kernels::ErrorWord errors) {
  launch(device_, kernels::UpdateTables{device_tables_.span(), updates, errors});
}

void DeviceTables::map_slots(std::span<const BatchRow> batch, kernels::ErrorWord errors) {
  batch_ = rows_.assign(batch);
  const int32_t tokens = rows_.elements();
  draft_tokens_.clear();
  if (std::ranges::count(batch, 0, &BatchRow::draft_tokens) < std::ssize(batch)) {
    for (const BatchRow& row : batch) draft_tokens_.push_back(row.draft_tokens);
  }
  launch(device_, kernels::MapSlots{device_tables_.span(), batch_, tokens,
                                    slots_.resize(std::ssize(tables_) * tokens), errors,
                                    device_draft_tokens_.assign(draft_tokens_)});
}

kernels::Span<const Slot> DeviceTables::slots(int32_t group) const {
  const int64_t tokens = rows_.elements();
  return {slots_.span().data + group * tokens, tokens};
}

}  // namespace kvproof::impl
