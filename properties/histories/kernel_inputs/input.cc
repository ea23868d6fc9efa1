#include "properties/histories/kernel_inputs/input.h"

#include <algorithm>

namespace kvproof::properties {

std::span<const KernelTraits> kernel_traits() {
  using enum KernelId;
  using enum GroupKind;
  static const std::vector<KernelTraits> all = {
      {kUpdateTables, "UpdateTables", {}, true},
      {kMapSlots, "MapSlots", {}, true},
      {kWriteKv, "WriteKv", {kFull, kWindow}},
      {kWriteKvFp8, "WriteKvFp8", {kFull, kWindow}},
      // A whole row can read one state, though not write it.
      {kGatherKv, "GatherKv", {kFull, kWindow, kSsm}},
      {kCopyBlocks, "CopyBlocks", {kSsm}},
      {kWriteEntries, "WriteEntries", {kPooled}},
      {kGatherEntries, "GatherEntries", {kPooled}},
      {kExpandTopK, "ExpandTopK"},
      {kTopKToSlots32, "TopKToSlots<int32_t>", {kFull}, true},
      {kTopKToSlots64, "TopKToSlots<int64_t>", {kFull}, true}};
  return all;
}

int32_t ordinals_of(const Config& config, const GroupConfig& group) {
  if (is_paged(group)) return (config.max_model_len - 1) / config.block_tokens + 1;
  return group.kind == GroupKind::kSsm ? 1 + config.draft_tokens : 1;
}

model::BlockList blocks_of(const KernelInput& input, int32_t group, int32_t table_row) {
  if (table_row < 0 || table_row >= input.config.max_requests) return {};
  model::BlockList blocks(ordinals_of(input.config, input.config.groups[group]), kNoBlock);
  for (const KernelInput::Cell& cell : input.cells) {
    if (cell.group == group && cell.table_row == table_row) blocks[cell.ordinal.value] = cell.block;
  }
  return blocks;
}

Slot foreign_slot(const Config& config, int32_t group) {
  const GroupConfig& shape = config.groups[group];
  const BlockId past{config.pools[shape.pool].num_blocks};
  return model::slot_of(config, group, {past}, Position{std::max(shape.entry_tokens - 1, 0)});
}

std::array<TokenPart, 2> parts_of(const GroupConfig& group) {
  if (group.kind == GroupKind::kSsm) return {{{1, group.state_bytes}, {}}};
  if (group.latent_bytes > 0) return {{{1, group.latent_bytes}, {1, group.rope_bytes}}};
  const int32_t value_bytes = group.value_bytes > 0 ? group.value_bytes : group.head_bytes;
  return {{{group.kv_heads, group.head_bytes}, {group.kv_heads, value_bytes + group.scale_bytes}}};
}

std::vector<BatchToken> tokens_of(std::span<const BatchRow> batch) {
  std::vector<BatchToken> tokens;
  for (int32_t row = 0; row < std::ssize(batch); ++row) {
    const auto [table_row, first, count, drafts] = batch[row];
    for (int32_t at = 0; at < count; ++at) {
      tokens.push_back({row, table_row, Position{first.value + at}, count - 1 - at});
    }
  }
  return tokens;
}

}  // namespace kvproof::properties
