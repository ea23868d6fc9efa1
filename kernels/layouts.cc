#include "kernels/layouts.h"

namespace kvproof::kernels {
namespace {

TableLayout table_layout(const Config& config, const GroupConfig& group) {
  TableLayout layout{.mapping = Mapping::kPrivate, .rows = config.max_requests, .columns = 1};
  if (is_paged(group)) {
    layout.mapping = Mapping::kPaged;
    layout.pages_per_block = config.block_tokens / group.page_tokens;
    layout.columns =
        table_columns(config.max_model_len, config.block_tokens, layout.pages_per_block);
    layout.page_tokens = group.page_tokens;
  }
  if (group.kind == GroupKind::kPooled) layout.entry_tokens = group.entry_tokens;
  if (group.kind == GroupKind::kRing) layout.page_tokens = group.ring_tokens;
  const PoolConfig& pool = config.pools[group.pool];
  layout.pages = {expanded_page(BlockId{pool.first_block}, layout.pages_per_block, 0),
                  expanded_page(BlockId{pool.num_blocks}, layout.pages_per_block, 0)};
  return layout;
}

}  // namespace

std::vector<TableLayout> table_layouts(const Config& config) {
  std::vector<TableLayout> layouts;
  layouts.reserve(config.groups.size());
  for (const GroupConfig& group : config.groups) layouts.push_back(table_layout(config, group));
  return layouts;
}

TensorLayout tensor_layout(const Config& config, int32_t group) {
  const GroupConfig& shape = config.groups[group];
  const TableLayout table = table_layout(config, shape);
  const int64_t block_stride_bytes = config.pools[shape.pool].stride_bytes[shape.tensor];
  return {table.page_rows(), narrow(block_stride_bytes / table.pages_per_block), table.pages};
}

KvLayout kv_layout(const GroupConfig& group) {
  const auto one_head = [](int32_t offset_bytes, int32_t bytes, int32_t row_stride_bytes) {
    return KvPart{offset_bytes, 1, bytes, row_stride_bytes, bytes};
  };
  if (group.kind == GroupKind::kSsm) return {one_head(0, group.state_bytes, group.state_bytes), {}};
  if (group.latent_bytes > 0) {
    const int32_t row_bytes = group.latent_bytes + group.rope_bytes;
    return {one_head(0, group.latent_bytes, row_bytes),
            one_head(group.latent_bytes, group.rope_bytes, row_bytes)};
  }
  const KvPart keys{
      .heads = group.kv_heads,
      .head_bytes = group.head_bytes,
      .row_stride_bytes = group.head_bytes * (group.heads_first ? 1 : group.kv_heads),
      .head_stride_bytes = group.head_bytes * (group.heads_first ? group.page_tokens : 1)};
  KvPart values = keys;
  values.offset_bytes = token_bytes(keys) * group.page_tokens;
  return {keys, values};
}

}  // namespace kvproof::kernels
