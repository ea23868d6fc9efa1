// From a config's sizes to widths and strides. The arguments need only the field names of Config,
// PoolConfig and GroupConfig, so a prover can pass sizes of its own integer type.
#pragma once

#include "kernels/lookup.h"
#include "kvproof/config.h"

namespace kvproof::kernels {

template <class Int>
struct RankSizesOf {
  Int block_tokens;
  Int max_model_len;
  Int max_requests;
  Int draft_tokens;
};

// A config whose lengths count only the tokens that one rank stores.
template <class Int>
RankSizesOf<Int> rank_sizes_of(const auto& config, Int ranks) {
  const Int block_tokens = config.block_tokens / ranks;
  return {block_tokens, blocks_for(config.max_model_len, config.block_tokens) * block_tokens,
          config.max_requests, config.draft_tokens};
}

// Of one rank: the config's lengths count only the tokens that it stores.
template <class Int>
TableLayoutOf<Int> table_layout_of(const auto& config, const auto& pool, const auto& group) {
  TableLayoutOf<Int> table{.mapping = Mapping::kPrivate, .rows = config.max_requests, .columns = 1};
  if (is_paged(group.kind)) {
    table.mapping = Mapping::kPaged;
    table.pages_per_block = config.block_tokens / group.page_tokens;
    table.columns = table_columns(config.max_model_len, config.block_tokens, table.pages_per_block);
    table.page_tokens = group.page_tokens;
  }
  if (has_entries(group.kind)) table.entry_tokens = group.entry_tokens;
  if (group.kind == GroupKind::kRing) table.page_tokens = group.ring_tokens;
  if (group.kind == GroupKind::kSsm) {
    table.has_draft_cells = true;
    table.columns = config.draft_tokens + 1;
  }
  table.pages = {expanded_page(BlockIdOf<Int>{pool.first_block}, table.pages_per_block, Int{0}),
                 expanded_page(BlockIdOf<Int>{pool.num_blocks}, table.pages_per_block, Int{0})};
  return table;
}

template <class Int>
TensorLayoutOf<Int> tensor_layout_of(const TableLayoutOf<Int>& table,
                                     WideOf<Int> block_stride_bytes) {
  return {table.page_rows(), narrow(block_stride_bytes / widen(table.pages_per_block)),
          table.pages};
}

// A tensor in one tier, with a whole block for a page.
template <class Int>
TensorLayoutOf<Int> block_layout_of(const auto& pool, Tier tier, Int block_stride_bytes) {
  const PageIndexOf<Int> boundary{pool.num_blocks};
  if (tier == Tier::kDevice) {
    return {1, block_stride_bytes, {PageIndexOf<Int>{pool.first_block}, boundary}};
  }
  return {1, block_stride_bytes, {boundary, PageIndexOf<Int>{pool.num_blocks + pool.host_blocks}}};
}

// What a copy of a block moves. A ring or a state may overlay much larger blocks.
template <class Int>
Int copied_bytes_of(const auto& group, Int block_stride_bytes) {
  if (group.kind == GroupKind::kRing) return group.ring_tokens * 2 * kRingRowBytes;
  return group.kind == GroupKind::kSsm ? group.state_bytes : block_stride_bytes;
}

// Of a full, window, compressed or ssm group.
template <class Int>
Both<KvPartOf<Int>> kv_layout_of(const auto& group) {
  const auto one_head = [](Int offset_bytes, Int bytes, Int row_stride_bytes) {
    return KvPartOf<Int>{offset_bytes, 1, bytes, row_stride_bytes, bytes};
  };
  if (group.kind == GroupKind::kSsm) return {one_head(0, group.state_bytes, group.state_bytes), {}};
  if (group.latent_bytes > 0) {
    const Int row_bytes = group.latent_bytes + group.rope_bytes;
    return {one_head(0, group.latent_bytes, row_bytes),
            one_head(group.latent_bytes, group.rope_bytes, row_bytes)};
  }
  const auto all_heads = [&](Int offset_bytes, Int bytes) {
    return KvPartOf<Int>{
        .offset_bytes = offset_bytes,
        .heads = group.kv_heads,
        .head_bytes = bytes,
        .row_stride_bytes = group.heads_first ? bytes : group.kv_heads * bytes,
        .head_stride_bytes = group.heads_first ? group.page_tokens * bytes : bytes};
  };
  // A head's scales move with its value, as further bytes of it.
  const Int value_bytes = group.value_bytes > 0 ? group.value_bytes : group.head_bytes;
  return {all_heads(0, group.head_bytes),
          all_heads(group.page_tokens * (group.kv_heads * group.head_bytes),
                    value_bytes + group.scale_bytes)};
}

}  // namespace kvproof::kernels
