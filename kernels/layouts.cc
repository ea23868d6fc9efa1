#include "kernels/layouts.h"

#include "kernels/layout_formulas.h"

namespace kvproof::kernels {
namespace {

TableLayout table_layout(const Config& config, const GroupConfig& group) {
  return table_layout_of<int32_t>(config, config.pools[group.pool], group);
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
  return tensor_layout_of(table_layout(config, shape),
                          config.pools[shape.pool].stride_bytes[shape.tensor]);
}

KvLayout kv_layout(const GroupConfig& group) { return kv_layout_of<int32_t>(group); }

}  // namespace kvproof::kernels
