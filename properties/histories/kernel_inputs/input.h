// All that one of our kernels is given when it is compared with the model alone. It may hold what
// no correct manager produces: tables with gaps, positions past the last column, foreign blocks.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kvproof/commands.h"
#include "kvproof/config.h"
#include "model/addresses.h"

namespace kvproof::properties {

// A stored `kernel_seed` keeps its inputs as long as new kernels go last.
enum class KernelId : uint8_t {
  kUpdateTables,
  kMapSlots,
  kWriteKv,
  kWriteKvFp8,
  kGatherKv,
  kCopyBlocks,
  kWriteEntries,
  kGatherEntries,
  kExpandTopK,
  kTopKToSlots32,
  kTopKToSlots64,
};

struct KernelTraits {
  KernelId id;
  const char* name;
  std::vector<GroupKind> kinds;  // Of the one group that it works on. Empty for none or all.
  bool has_ranks = false;
};

// In the order of the ids.
std::span<const KernelTraits> kernel_traits();
inline const KernelTraits& traits_of(KernelId id) {
  return kernel_traits()[static_cast<size_t>(id)];
}

// fields.h says which fields each kernel has. The others keep their defaults.
struct KernelInput {
  struct Cell {
    int32_t group = 0;
    int32_t table_row = 0;
    Ordinal ordinal;
    BlockId block;

    friend bool operator==(const Cell&, const Cell&) = default;
  };
  struct Copy {
    BlockId source;  // kNoBlock zeroes the destination.
    BlockId destination;

    friend bool operator==(const Copy&, const Copy&) = default;
  };
  // A slot past the pool, which a token of the batch gets in place of its own.
  struct StraySlot {
    int32_t token = 0;
    Slot slot;

    friend bool operator==(const StraySlot&, const StraySlot&) = default;
  };
  // The lists of these two are padded with -1 to `width`.
  struct Query {
    Position position;
    std::vector<Entry> picks;

    friend bool operator==(const Query&, const Query&) = default;
  };
  struct Selection {
    int32_t table_row = 0;
    std::vector<Position> tokens;

    friend bool operator==(const Selection&, const Selection&) = default;
  };

  KernelId kernel = KernelId::kUpdateTables;
  Config config;
  int32_t group = 0;
  int32_t rank = 0;
  std::vector<Cell> cells;  // Those that have a block before the launch.
  // By group: the other cells hold the page just before the pool (-1), just past it (1), or none.
  std::vector<int32_t> stale_sides;
  uint64_t data_seed = 0;  // Only of the bytes that fill the cache and the arrays.

  std::vector<BatchRow> batch;
  int32_t spare = 0;  // By how many tokens or entries the arrays are longer than they need be.
  std::vector<Cell> updates;
  std::vector<Copy> copies;
  std::vector<StraySlot> stray_slots;

  Fp8Format fp8_format = Fp8Format::kE4m3fn;
  // Of keys and of values: one for all heads, or one for each. None stands for 1.
  std::vector<float> first_scales;
  std::vector<float> second_scales;
  int32_t fp8_limit = 0;  // 0 for the format's largest value.

  int32_t width = 1;
  int32_t entry_tokens = 1;
  std::vector<Query> queries;
  std::vector<Selection> selections;
  int32_t stride_padding = 0;  // The rows between one page and the next.
  bool compacts = false;

  const GroupConfig& shape() const { return config.groups[group]; }
  friend bool operator==(const KernelInput&, const KernelInput&) = default;
};

// Why the input cannot be run, as in "cells[2].block: ...", if so.
std::optional<std::string> flaw_of(const KernelInput& input);

// The cells of a row, counted in blocks.
int32_t ordinals_of(const Config& config, const GroupConfig& group);
// Empty for padding, and for a table row that does not exist.
model::BlockList blocks_of(const KernelInput& input, int32_t group, int32_t table_row);
// The first slot past the group's pool.
Slot foreign_slot(const Config& config, int32_t group);

// One part of a token: its keys or its values, its latent or its rotary part.
struct TokenPart {
  int64_t heads = 0;
  int64_t head_bytes = 0;

  int64_t token_bytes() const { return heads * head_bytes; }
};
std::array<TokenPart, 2> parts_of(const GroupConfig& group);

struct BatchToken {
  int32_t row = 0;
  int32_t table_row = kPaddingRow;
  Position position;
  int32_t after = 0;  // The tokens of its row that follow it.
};
std::vector<BatchToken> tokens_of(std::span<const BatchRow> batch);

}  // namespace kvproof::properties
