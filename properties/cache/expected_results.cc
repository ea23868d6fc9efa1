#include "properties/cache/expected_results.h"

#include <algorithm>

#include "model/addresses.h"
#include "properties/cache/step_tokens.h"

namespace kvproof::properties {

std::vector<PageIndex> expected_row(const Config& config, int32_t group,
                                    const RequestView& request) {
  return model::table_row(config, group, model::locked_blocks(config, group, request));
}

std::optional<std::vector<PageIndex>> expected_cells(
    const Evidence& evidence, std::span<const kernels::TableLayout> layouts) {
  const Config& config = evidence.config;
  size_t count = 0;
  for (const kernels::TableLayout& layout : layouts) count += layout.columns;
  std::vector<PageIndex> cells(count * config.max_requests, kBadPageIndex);
  auto table = cells.begin();
  for (int32_t group = 0; group < config.group_count(); ++group) {
    const int64_t columns = layouts[group].columns;
    for (const auto& [id, request] : evidence.after.requests) {
      const std::vector<PageIndex> row = expected_row(config, group, request);
      if (std::ssize(row) > columns) return {};
      std::ranges::copy(row, table + request.table_row * columns);
    }
    table += config.max_requests * columns;
  }
  return cells;
}

std::vector<Slot> expected_slots(const Evidence& evidence, int32_t rank) {
  std::vector<Slot> slots;
  for_each_step_token(evidence, [&](const StepToken& token) {
    slots.push_back(
        model::slot_on_rank(evidence.config, token.group, rank, token.blocks, token.position));
  });
  return slots;
}

std::vector<Position> listed_tokens(const Config& config, const Selection& selection) {
  return model::selected_tokens(selection.picks, selection.query,
                                config.groups[selection.pooled_group].entry_tokens,
                                static_cast<int32_t>(selection.slots.size()));
}

std::vector<Slot> expected_slots(const Evidence& evidence, int32_t rank,
                                 const Selection& selection) {
  const Config& config = evidence.config;
  const int32_t group = selection.attention_group;
  const model::BlockList blocks =
      model::locked_blocks(config, group, evidence.before.requests.at(selection.request));
  std::vector<Slot> slots;
  slots.reserve(selection.slots.size());
  for (const Position token : listed_tokens(config, selection))
    slots.push_back(model::slot_on_rank(config, group, rank, blocks, token));
  return slots;
}

}  // namespace kvproof::properties
