// The device work that an operation asks for. A manager only plans it. The lists take effect in the
// order below, and the commands of successive operations in the order of those operations.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kvproof/tokens.h"
#include "kvproof/units.h"

namespace kvproof {

inline constexpr int32_t kPaddingRow = -1;

// Points the cells of one ordinal at the pages of `block`, or clears them for kNoBlock. In a `ring`
// or `ssm` row, ordinal 0 is the live block and ordinal i the state after the ith draft. One
// operation names a cell at most once.
struct TableUpdate {
  int32_t group = 0;
  int32_t table_row = 0;
  Ordinal ordinal;
  BlockId block;
};

// Copies a block in every layer of the group, or zeroes it when the source is kNoBlock. In one list
// a group's destinations are distinct, and none is a source.
struct BlockCopy {
  int32_t group = 0;
  BlockId source;
  BlockId destination;
};

struct BatchRow {
  int32_t table_row = kPaddingRow;
  Position first_position;
  int32_t token_count = 0;
  int32_t draft_tokens = 0;  // At the end of those.

  friend bool operator==(const BatchRow&, const BatchRow&) = default;
};

// A change to the radix tree, for a router that mirrors it. A node is stored before its blocks and
// children, and removed after them. A block that moves is removed, and stored in the other tier.
struct KvEvent {
  enum class Kind : uint8_t { kStored, kRemoved };

  Kind kind = Kind::kStored;
  int64_t node = 0;  // May be used again once it is removed.
  // Set if the event is about one of the node's blocks.
  std::optional<int32_t> group;
  Tier tier = Tier::kDevice;
  // Set if the event stores the node itself: its parent, or its scope if it has no parent, and the
  // tokens that it adds.
  std::optional<int64_t> parent;
  Scope scope;
  Tokens tokens;
};

struct Commands {
  // The batch comes first, because a step that settles at once clears cells that its batch still
  // reads.
  std::vector<BatchRow> batch;
  std::vector<BlockCopy> offloads;  // From the device to the host.
  std::vector<BlockCopy> onboards;  // From the host to the device.
  std::vector<TableUpdate> table_updates;
  std::vector<BlockCopy> copies;  // Within the device.
  // No device work. Only with `Config::kv_events`.
  std::vector<KvEvent> events;

  bool has_device_work() const {
    return !batch.empty() || !offloads.empty() || !onboards.empty() || !table_updates.empty() ||
           !copies.empty();
  }
  bool empty() const { return !has_device_work() && events.empty(); }
};

}  // namespace kvproof
