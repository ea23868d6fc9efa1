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

  // One upload and one launch, for all groups.
  void update(std::span<const TableUpdate> updates, kernels::ErrorWord errors);

  // Uploads the batch, and maps all its tokens in all groups in one launch.
  void map_slots(std::span<const BatchRow> batch, kernels::ErrorWord errors);
  // Of the last batch.
  const kernels::BatchView& batch() const { return batch_; }
  kernels::Span<const Slot> slots(int32_t group) const;

  const kernels::TableView& table(int32_t group) const { return tables_[group]; }

  // For checks; both wait for the device. Tables and groups come one after another.
  std::vector<PageIndex> download_cells() const { return cells_.download(); }
  std::vector<Slot> download_slots() const { return slots_.download(); }

 private:
  kernels::Device& device_;
  kernels::Buffer<PageIndex> cells_;
  std::vector<kernels::TableView> tables_;
  kernels::Buffer<kernels::TableView> device_tables_;
  kernels::Buffer<TableUpdate> updates_;
  kernels::RowsBuffer<Position> rows_;
  kernels::BatchView batch_;
  kernels::Buffer<Slot> slots_;
};

}  // namespace kvproof::impl
