#include "kernels/layouts.h"

#include "kernels/layout_formulas.h"

namespace kvproof::kernels {
namespace {

struct RankSizes {
  int32_t block_tokens;
  int32_t max_model_len;
  int32_t max_requests;
  int32_t draft_tokens;
};

TableLayout table_layout(const Config& config, const GroupConfig& group, int32_t rank = 0) {
  const RankSizes sizes{config.rank_tokens(),
                        ceil_div(config.max_model_len, config.block_tokens) * config.rank_tokens(),
                        config.max_requests, config.draft_tokens};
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
  const PoolConfig& pool = config.pools[shape.pool];
  const int32_t first = pool.first_in(tier);
  return {
      1, stride_bytes(config, shape), {PageIndex{first}, PageIndex{first + pool.blocks_in(tier)}}};
}

int32_t copied_bytes(const Config& config, int32_t group) {
  const GroupConfig& shape = config.groups[group];
  // A ring or a state may overlay much larger blocks.
  if (shape.kind == GroupKind::kRing) return 2 * shape.ring_tokens * kRingRowBytes;
  return shape.kind == GroupKind::kSsm ? shape.state_bytes : stride_bytes(config, shape);
}

KvLayout kv_layout(const GroupConfig& group) { return kv_layout_of<int32_t>(group); }

}  // namespace kvproof::kernels
