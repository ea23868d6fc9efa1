// The device work that an operation asks for. A manager only plans it. The lists run in the order
// below, and the commands of successive operations in the order of those operations.
#pragma once

#include <cstdint>
#include <vector>

#include "kvproof/units.h"

namespace kvproof {

inline constexpr int32_t kPaddingRow = -1;

// Points the cells of one ordinal at the pages of `block`, or clears them for kNoBlock. The single
// cell of a `ring` or `ssm` row counts as ordinal 0. One operation names a cell at most once.
struct TableUpdate {
  int32_t group = 0;
  int32_t table_row = 0;
  Ordinal ordinal;
  BlockId block;
};

// Copies an SSM state in every layer of the group, or zeroes it when the source is kNoBlock.
struct StateCopy {
  int32_t group = 0;
  BlockId source;
  BlockId destination;
};

struct BatchRow {
  int32_t table_row = kPaddingRow;
  Position first_position;
  int32_t token_count = 0;

  friend bool operator==(const BatchRow&, const BatchRow&) = default;
};

struct Commands {
  // First, because a step that settles at once clears cells that its batch still reads.
  std::vector<BatchRow> batch;
  std::vector<TableUpdate> table_updates;
  std::vector<StateCopy> state_copies;

  bool empty() const { return table_updates.empty() && state_copies.empty() && batch.empty(); }
};

}  // namespace kvproof
