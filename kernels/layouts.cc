#include "kernels/layouts.h"

#include "kernels/layout_formulas.h"

namespace kvproof::kernels {
namespace {

TableLayout table_layout(const Config& config, const GroupConfig& group, int32_t rank = 0) {
  const auto sizes = rank_sizes_of(config, config.ranks);
  TableLayout table = table_layout_of<int32_t>(sizes, config.pools[group.pool], group);
  if (is_paged(group)) table.shard = {config.ranks, rank, config.interleave_tokens};
  return table;
}

int32_t stride_bytes(const Config& config, const GroupConfig& group) {
  return narrow(config.pools[group.pool].stride_bytes[group.tensor]);
}

}  // namespace

std::vector<TableLayout> table_layouts(const Config& config, int32_t rank) {
  std::vector<TableLayout> layouts;
  layouts.reserve(config.groups.size());
  for (const GroupConfig& group : config.groups) {
    layouts.push_back(table_layout(config, group, rank));
  }
  return layouts;
}

TensorLayout tensor_layout(const Config& config, int32_t group) {
  const GroupConfig& shape = config.groups[group];
  return tensor_layout_of(table_layout(config, shape), widen(stride_bytes(config, shape)));
}

TensorLayout block_layout(const Config& config, int32_t group, Tier tier) {
  const GroupConfig& shape = config.groups[group];
  return block_layout_of(config.pools[shape.pool], tier, stride_bytes(config, shape));
}

int32_t copied_bytes(const Config& config, int32_t group) {
  const GroupConfig& shape = config.groups[group];
  return copied_bytes_of(shape, stride_bytes(config, shape));
}

KvLayout kv_layout(const GroupConfig& group) { return kv_layout_of<int32_t>(group); }

}  // namespace kvproof::kernels
