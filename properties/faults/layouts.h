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
void map_as_pages(kernels::TableLayoutOf<Int>& layout) {
  layout.mapping = kernels::Mapping::kPaged;
}

}  // namespace kvproof::properties
