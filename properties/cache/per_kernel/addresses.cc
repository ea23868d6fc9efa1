// The kernels whose results are addresses.
#include <limits>

#include "properties/cache/per_kernel/differential.h"
#include "properties/cache/per_kernel/scene.h"

namespace kvproof::properties {
namespace {

using kernels::Buffer;
using kernels::Device;

// No kernel may produce this, so it shows an output that was left alone.
constexpr int32_t kUnwritten = -77;

struct AllGroups {
  AllGroups(const KernelInput& input, Device& device) : tables(device) {
    std::vector<kernels::TableView> views(input.config.groups.size());
    for (int32_t group = 0; group < input.config.group_count(); ++group) {
      views[group] = scenes.emplace_back(input, device, group).table();
    }
    tables.assign(views);
  }

  std::vector<Scene> scenes;
  Buffer<kernels::TableView> tables;
};

template <class Index>
std::vector<Index> padded(std::vector<Index> list, int32_t width) {
  list.resize(width, Index{-1});
  return list;
}

template <class Int>
Violation check_translation(const KernelInput& input, Device& device,
                            const Run<kernels::TopKToSlots<Int>>& run) {
  const Scene scene(input, device, input.group);
  const int32_t page_tokens = scene.shape().page_tokens;
  const int32_t stride = page_tokens + input.stride_padding;
  const int32_t width = input.width;
  const bool compacts = input.compacts;

  ExpectedReport report(device);
  std::vector<int32_t> table_rows(input.selections.size());
  std::vector<Position> tokens;
  std::vector<SlotOf<Int>> slots;
  std::vector<int32_t> counts;
  for (int32_t row = 0; row < std::ssize(table_rows); ++row) {
    table_rows[row] = input.selections[row].table_row;
    for (const Position token : padded(input.selections[row].tokens, width)) {
      tokens.push_back(token);
      const int64_t dense = scene.slot_of(table_rows[row], token).value;
      const int64_t slot = dense / page_tokens * stride + dense % page_tokens;
      const bool exists = dense >= 0 && slot <= std::numeric_limits<Int>::max();
      if (!exists && token.value >= 0 && table_rows[row] >= 0 && scene.is_on_rank(token))
        report.expect(row, token.value);
      if (exists || !compacts) slots.emplace_back(exists ? slot : -1);
    }
    if (compacts) counts.push_back(std::ssize(slots) - row * width);
    slots.resize(tokens.size(), SlotOf<Int>{-1});
  }

  const Buffer<int32_t> rows_in(device, table_rows);
  const Buffer<Position> tokens_in(device, tokens);
  const Buffer<SlotOf<Int>> slots_out(device, std::vector(slots.size(), SlotOf<Int>{kUnwritten}));
  const Buffer<int32_t> counts_out(device, std::vector(counts.size(), kUnwritten));
  run(device, {scene.table(), stride, rows_in.span(), tokens_in.span(), width, slots_out.span(),
               counts_out.span(), report.word()});
  return first_of({compare_arrays("slots", slots, slots_out.download()),
                   compare_arrays("counts", counts, counts_out.download()), report.compare()});
}

}  // namespace

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::UpdateTables>& run) {
  AllGroups all(input, device);
  const Config& config = input.config;
  ExpectedReport report(device);
  std::vector<TableUpdate> updates;
  for (const auto [group, row, ordinal, block] : input.updates) {
    const GroupConfig& shape = config.groups[std::clamp(group, 0, config.group_count() - 1)];
    const PoolConfig& pool = config.pools[shape.pool];
    const bool has_cell = group >= 0 && group < config.group_count() && row >= 0 &&
                          row < config.max_requests && ordinal.value >= 0 &&
                          ordinal.value < ordinals_of(config, shape);
    const bool in_pool = block.value >= pool.first_block && block.value < pool.num_blocks;
    if (has_cell && (in_pool || block == kNoBlock)) {
      all.scenes[group].expect_block(row, ordinal, block);
    } else {
      report.expect(0, std::ssize(updates));
    }
    updates.push_back({group, row, ordinal, block});
  }

  const Buffer<TableUpdate> updates_in(device, updates);
  run(device, {all.tables.span(), updates_in.span(), report.word()});
  for (const Scene& scene : all.scenes) {
    if (Violation violation = scene.compare_table()) return violation;
  }
  return report.compare();
}

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::MapSlots>& run) {
  const AllGroups all(input, device);
  const std::vector<BatchRow>& batch = input.batch;
  std::vector<BatchToken> tokens = tokens_of(batch);
  tokens.resize(tokens.size() + input.spare);
  std::vector<int32_t> drafts(batch.size());
  std::ranges::transform(batch, drafts.begin(), &BatchRow::draft_tokens);
  ExpectedReport report(device);
  std::vector<Slot> slots;
  for (const Scene& scene : all.scenes) {
    for (const BatchToken& token : tokens) {
      const int32_t in_row = token.table_row == kPaddingRow ? 0 : drafts[token.row];
      slots.push_back(scene.slot_to_write(token, in_row));
      if (scene.lacks_block(token, in_row)) report.expect(token.row, token.position.value);
    }
  }

  kernels::RowsBuffer<Position> rows(device);
  const Buffer<int32_t> drafts_in(device, drafts);
  const Buffer<Slot> out(device, std::vector(slots.size(), Slot{kUnwritten}));
  run(device, {all.tables.span(), rows.assign(batch), static_cast<int32_t>(tokens.size()),
               out.span(), report.word(), drafts_in.span()});
  return first_of({compare_arrays("slots", slots, out.download()), report.compare()});
}

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::ExpandTopK>& run) {
  const int32_t entry_tokens = input.entry_tokens;
  const int32_t pick_count = input.width;
  const int32_t width = (pick_count + 1) * entry_tokens - 1 + input.spare;
  std::vector<Position> queries;
  std::vector<Entry> picks;
  std::vector<Position> tokens;
  for (const KernelInput::Query& query : input.queries) {
    const std::vector<Entry> own = padded(query.picks, pick_count);
    queries.push_back(query.position);
    picks.insert(picks.end(), own.begin(), own.end());
    const std::vector<Position> row =
        model::selected_tokens(own, query.position, entry_tokens, width);
    tokens.insert(tokens.end(), row.begin(), row.end());
  }

  const Buffer<Position> queries_in(device, queries);
  const Buffer<Entry> picks_in(device, picks);
  const Buffer<Position> out(device, std::vector(tokens.size(), Position{kUnwritten}));
  run(device, {queries_in.span(), picks_in.span(), pick_count, entry_tokens, width, out.span()});
  return compare_arrays("tokens", tokens, out.download());
}

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::TopKToSlots<int32_t>>& run) {
  return check_translation(input, device, run);
}

Violation check_kernel(const KernelInput& input, Device& device,
                       const Run<kernels::TopKToSlots<int64_t>>& run) {
  return check_translation(input, device, run);
}

}  // namespace kvproof::properties
