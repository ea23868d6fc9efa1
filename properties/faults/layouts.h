// Table layouts with one mistake each.
#pragma once

#include "kernels/lookup.h"

namespace kvproof::properties {

template <class Int>
void skip_expansion(kernels::TableLayoutOf<Int>& layout) {
  layout.columns = layout.columns / layout.pages_per_block;
  layout.pages_per_block = 1;
}

template <class Int>
void count_slots_by_token(kernels::TableLayoutOf<Int>& layout) {
  layout.entry_tokens = 1;
}

template <class Int>
void map_as_pages(kernels::TableLayoutOf<Int>& layout) {
  layout.mapping = kernels::Mapping::kPaged;
}

template <class Int>
void leave_out_draft_columns(kernels::TableLayoutOf<Int>& layout) {
  layout.columns = 1;
}

template <class Int>
void deal_tokens_by_page(kernels::TableLayoutOf<Int>& layout) {
  if (layout.shard.interleave_tokens > layout.page_tokens)
    layout.shard.interleave_tokens = layout.page_tokens;
}

}  // namespace kvproof::properties
