// The kernels whose results are addresses.
#include <limits>
#include <set>
#include <tuple>

#include "properties/cache/per_kernel/differential.h"
#include "properties/cache/per_kernel/scene.h"
#include "properties/histories/geometry.h"

namespace kvproof::properties {
namespace {

using kernels::Buffer;
using kernels::Device;

// No kernel may produce this, so it shows an output that was left alone.
constexpr int32_t kUnwritten = -77;

struct AllGroups {
  AllGroups(Dice& dice, Device& device)
      : config(random_tiny_config(dice, random_features(dice))), tables(device) {
    const int32_t rank = dice.between(0, config.ranks - 1);
    std::vector<kernels::TableView> views(config.groups.size());
    for (int32_t group = 0; group < config.group_count(); ++group) {
      views[group] = scenes.emplace_back(dice, device, config, group, rank).table();
    }
    tables.assign(views);
  }

  Config config;
  std::vector<Scene> scenes;
  Buffer<kernels::TableView> tables;
};

// From `first` to before `end`, or now and then just outside.
int32_t nearly_within(Dice& dice, int32_t first, int32_t end) {
  return dice.percent(1) ? dice.one_of({first - 1, end}) : dice.between(first, end - 1);
}

template <class Int>
Violation check_translation(Dice& dice, Device& device, const Run<kernels::TopKToSlots<Int>>& run) {
  const auto [config, group] = random_group(dice, GroupKind::kFull, random_features(dice));
  const Scene scene(dice, device, config, group, dice.between(0, config.ranks - 1));
  const int32_t page_tokens = scene.shape().page_tokens;
  const int32_t stride = page_tokens + dice.one_of({0, 0, 3});
  const int32_t width = dice.one_of({1, 31, 64, 65, 200, 512, 512, 600, 1100});
  const int32_t reach = dice.one_of({config.block_tokens, config.max_model_len + 40});
  const bool compacts = dice.percent(50);

  ExpectedReport report(device);
  std::vector<int32_t> table_rows(dice.between(1, 5));
  std::vector<Position> tokens;
  std::vector<SlotOf<Int>> slots;
  std::vector<int32_t> counts;
  for (int32_t row = 0; row < std::ssize(table_rows); ++row) {
    table_rows[row] = dice.percent(15) ? kPaddingRow : nearly_within(dice, 0, config.max_requests);
    const int32_t gap = dice.between(0, 2 * width);
    for (int32_t column = 0; column < width; ++column) {
      Position& token = tokens.emplace_back(dice.percent(25) ? -1 : dice.between(0, reach));
      // Long stretches in which every token has a slot take a path of their own.
      const bool is_dense = width > 200 && column != gap;
      for (int32_t tries = 0; is_dense && tries < 40; ++tries) {
        if (scene.slot_of(table_rows[row], token) != kNoSlot) break;
        token.value = dice.between(0, reach);
      }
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

Violation check_kernel(Dice& dice, Device& device, const Run<kernels::UpdateTables>& run) {
  AllGroups all(dice, device);
  const Config& config = all.config;
  ExpectedReport report(device);
  std::vector<TableUpdate> updates;
  std::set<std::tuple<int32_t, int32_t, Ordinal>> named;
  for (int32_t tries = dice.one_of({3, 20, 200}); tries > 0; --tries) {
    const int32_t group = nearly_within(dice, 0, config.group_count());
    const GroupConfig& shape = config.groups[std::clamp(group, 0, config.group_count() - 1)];
    const PoolConfig& pool = config.pools[shape.pool];
    const int32_t ordinals = ordinals_of(config, shape);
    const int32_t row = nearly_within(dice, 0, config.max_requests);
    const Ordinal ordinal{nearly_within(dice, 0, ordinals)};
    const BlockId block{dice.percent(25) ? -1
                                         : nearly_within(dice, pool.first_block, pool.num_blocks)};
    if (!named.emplace(group, row, ordinal).second) continue;
    const bool has_cell = group >= 0 && group < config.group_count() && row >= 0 &&
                          row < config.max_requests && ordinal.value >= 0 &&
                          ordinal.value < ordinals;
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

Violation check_kernel(Dice& dice, Device& device, const Run<kernels::MapSlots>& run) {
  const AllGroups all(dice, device);
  const std::vector<BatchRow> batch = random_batch(dice, all.config);
  std::vector<BatchToken> tokens = tokens_of(batch);
  tokens.resize(tokens.size() + dice.one_of({0, 1, 70}));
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

Violation check_kernel(Dice& dice, Device& device, const Run<kernels::ExpandTopK>& run) {
  const int32_t entry_tokens = dice.one_of({1, 2, 3, 4, 16});
  const int32_t pick_count = dice.one_of({1, 3, 40});
  const int32_t width = (pick_count + 1) * entry_tokens - 1 + dice.one_of({0, 1, 50});
  std::vector<Position> queries(dice.between(1, 6));
  std::vector<Entry> picks;
  std::vector<Position> tokens;
  for (Position& query : queries) {
    query.value = dice.between(-1, dice.one_of({2 * width, kMaxModelLen - 1}));
    const int32_t unseen = query.value / entry_tokens + 1;
    for (int32_t pick = 0; pick < pick_count; ++pick) {
      const int32_t any = dice.between(0, unseen);
      picks.emplace_back(
          dice.one_of({any, any, any, -1, unseen - 1, std::numeric_limits<int32_t>::max()}));
    }
    const std::vector<Position> row =
        model::selected_tokens(std::span(picks).last(pick_count), query, entry_tokens, width);
    tokens.insert(tokens.end(), row.begin(), row.end());
  }

  const Buffer<Position> queries_in(device, queries);
  const Buffer<Entry> picks_in(device, picks);
  const Buffer<Position> out(device, std::vector(tokens.size(), Position{kUnwritten}));
  run(device, {queries_in.span(), picks_in.span(), pick_count, entry_tokens, width, out.span()});
  return compare_arrays("tokens", tokens, out.download());
}

Violation check_kernel(Dice& dice, Device& device, const Run<kernels::TopKToSlots<int32_t>>& run) {
  return check_translation(dice, device, run);
}

Violation check_kernel(Dice& dice, Device& device, const Run<kernels::TopKToSlots<int64_t>>& run) {
  return check_translation(dice, device, run);
}

}  // namespace kvproof::properties
