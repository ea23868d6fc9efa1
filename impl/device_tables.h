// Page tables that live on the device and are sent only their changes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/buffer.h"
#include "kvproof/commands.h"

namespace kvproof::impl {

class DeviceTables {
 public:
  // Every cell starts as kBadPageIndex. `kernels::table_layouts` gives the layouts of a config.
  DeviceTables(kernels::Device& device, std::span<const kernels::TableLayout> layouts);

  // One launch, for all groups.
  void update(kernels::Span<const TableUpdate> updates, kernels::ErrorWord errors);

  // Uploads the batch, and maps all its tokens in all groups in one launch.
  void map_slots(std::span<const BatchRow> batch, kernels::ErrorWord errors);
  // Of the last batch.
  const kernels::BatchView& batch() const { return batch_; }
  kernels::Span<const Slot> slots(int32_t group) const;
  kernels::Span<const Slot> slots() const { return slots_.span(); }  // [groups, tokens]

  const kernels::TableView& table(int32_t group) const { return tables_[group]; }

  kernels::Span<const PageIndex> cells() const { return cells_.span(); }

  // For checks; both wait for the device. Tables and groups come one after another.
  std::vector<PageIndex> download_cells() const { return cells_.download(); }
  std::vector<Slot> download_slots() const { return slots_.download(); }

 private:
  kernels::Device& device_;
  kernels::Buffer<PageIndex> cells_;
  std::vector<kernels::TableView> tables_;
  kernels::Buffer<kernels::TableView> device_tables_;
  std::vector<int32_t> draft_tokens_;
  kernels::Buffer<int32_t> device_draft_tokens_;
  kernels::RowsBuffer<Position> rows_;
  kernels::BatchView batch_;
  kernels::Buffer<Slot> slots_;
};

}  // namespace kvproof::impl
