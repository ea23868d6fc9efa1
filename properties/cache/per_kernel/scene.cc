#include "properties/cache/per_kernel/scene.h"

#include <bit>
#include <numeric>
#include <utility>

#include "kernels/layouts.h"
#include "model/blocks.h"
#include "properties/histories/geometry.h"

namespace kvproof::properties {
namespace {

std::vector<int32_t> shuffled(Dice& dice, int32_t first, int32_t end) {
  std::vector<int32_t> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  for (int32_t at = 1; at < end - first; ++at) std::swap(numbers[at], numbers[dice.between(0, at)]);
  return numbers;
}

}  // namespace

Bytes random_bytes(Dice& dice, int64_t count) {
  Bytes bytes(count);
  uint64_t bits = 0;
  for (int64_t at = 0; at < count; ++at) {
    bits = at % 8 == 0 ? dice.bits() : bits >> 8U;
    bytes[at] = static_cast<uint8_t>(bits);
  }
  return bytes;
}

ChosenGroup random_group(Dice& dice, GroupKind kind, Features features) {
  // Most sizes are powers of two, for which a kernel may shift where it should divide.
  const bool is_odd_size = dice.percent(40);
  while (true) {
    Config config = random_tiny_config(dice, features);
    if (is_odd_size && std::has_single_bit<uint32_t>(config.rank_tokens())) continue;
    const std::vector<int32_t> groups = model::groups_of_kind(config, kind);
    if (!groups.empty()) return {std::move(config), dice.one_of(groups)};
  }
}

int32_t ordinals_of(const Config& config, const GroupConfig& group) {
  if (is_paged(group)) return (config.max_model_len - 1) / config.block_tokens + 1;
  return group.kind == GroupKind::kSsm ? 1 + config.draft_tokens : 1;
}

std::vector<BatchRow> random_batch(Dice& dice, const Config& config) {
  std::vector<BatchRow> batch;
  for (const int32_t table_row : shuffled(dice, 0, config.max_requests)) {
    while (dice.percent(20)) batch.push_back({.token_count = dice.between(0, 3)});
    if (dice.percent(15)) continue;
    const int32_t reach = dice.one_of({2 * config.block_tokens, config.max_model_len});
    const Position first{dice.between(0, reach)};
    batch.push_back({table_row, first, dice.between(0, dice.one_of({2, reach}))});
    // One more than the table has cells for.
    if (config.draft_tokens > 0)
      batch.back().draft_tokens = dice.between(0, config.draft_tokens + 1);
  }
  return batch;
}

std::vector<BatchToken> tokens_of(std::span<const BatchRow> batch) {
  std::vector<BatchToken> tokens;
  for (int32_t row = 0; row < std::ssize(batch); ++row) {
    const auto [table_row, first, count, drafts] = batch[row];
    for (int32_t at = 0; at < count; ++at) {
      tokens.push_back({row, table_row, Position{first.value + at}, count - 1 - at});
    }
  }
  return tokens;
}

Scene::Scene(Dice& dice, kernels::Device& device, const Config& config, int32_t group, int32_t rank)
    : config_(config),
      group_(group),
      rank_(rank),
      lists_(config.max_requests),
      cells_(device),
      memory_(device),
      table_{kernels::table_layouts(config, rank)[group]} {
  const PoolConfig& pool = config.pools[shape().pool];
  const int32_t ordinals = ordinals_of(config, shape());
  const int32_t row_cells = std::ssize(model::table_row(config, group, {BlockId{0}})) * ordinals;
  // A cell without a block may also hold a stale page from just outside the pool.
  const PageIndex filler = dice.one_of(
      {kBadPageIndex, table_.layout.pages.end, PageIndex{table_.layout.pages.first.value - 1}});
  expected_cells_.assign(static_cast<size_t>(row_cells) * config.max_requests, filler);
  for (model::BlockList& list : lists_) list.assign(ordinals, kNoBlock);

  const int32_t gap_chance = dice.one_of({0, 0, 30});
  std::vector<int32_t> free = shuffled(dice, pool.first_block, pool.num_blocks);
  for (Ordinal ordinal{0}; ordinal.value < ordinals; ++ordinal.value) {
    for (int32_t row = 0; row < config.max_requests && !free.empty(); ++row) {
      if (dice.percent(gap_chance)) continue;
      expect_block(row, ordinal, BlockId{free.back()});
      free.pop_back();
    }
  }
  table_.cells = cells_.assign(expected_cells_);
  const int64_t blocks = pool.num_blocks - pool.first_block;
  expected_memory_ = random_bytes(dice, blocks * pool.stride_bytes[shape().tensor]);
  tensor_ = {kernels::tensor_layout(config, group), memory_.assign(expected_memory_)};
}

const model::BlockList& Scene::blocks(int32_t table_row) const {
  static const model::BlockList none;
  return table_row >= 0 && table_row < config_.max_requests ? lists_[table_row] : none;
}

BlockId Scene::block_of(int32_t table_row, Position position) const {
  return model::block_of(config_, group_, blocks(table_row), position);
}

Slot Scene::slot_of(int32_t table_row, Position position) const {
  return model::slot_on_rank(config_, group_, rank_, blocks(table_row), position);
}

Slot Scene::slot_to_write(const BatchToken& token, int32_t draft_tokens) const {
  return model::slot_on_rank(
      config_, group_, rank_,
      model::blocks_to_write(config_, group_, blocks(token.table_row), draft_tokens, token.after),
      token.position);
}

bool Scene::lacks_block(const BatchToken& token, int32_t draft_tokens) const {
  const model::BlockList own =
      model::blocks_to_write(config_, group_, blocks(token.table_row), draft_tokens, token.after);
  return token.table_row != kPaddingRow && is_on_rank(token.position) &&
         model::block_of(config_, group_, own, token.position) == kNoBlock;
}

Slot Scene::foreign_slot() const {
  const BlockId past{config_.pools[shape().pool].num_blocks};
  return model::slot_of(config_, group_, {past}, Position{std::max(shape().entry_tokens - 1, 0)});
}

void Scene::expect_block(int32_t table_row, Ordinal ordinal, BlockId block) {
  model::BlockList& list = lists_[table_row];
  list[ordinal.value] = block;
  const std::vector<PageIndex> cells = model::table_row(config_, group_, {block});
  std::ranges::copy(cells,
                    &expected_cells_[(table_row * list.size() + ordinal.value) * cells.size()]);
}

Violation Scene::compare_table() const {
  return compare_arrays("the table of " + group_words(config_, group_), expected_cells_,
                        cells_.download());
}

int64_t Scene::origin_bytes() const {
  const PoolConfig& pool = config_.pools[shape().pool];
  return pool.first_block * pool.stride_bytes[shape().tensor];
}

Bytes Scene::expected_bytes(BlockId block, Position position) const {
  Bytes bytes;
  for (const auto [begin, count] : model::bytes_of(config_, group_, block, position)) {
    const auto first = expected_memory_.begin() + (begin.value - origin_bytes());
    bytes.insert(bytes.end(), first, first + count);
  }
  return bytes;
}

Bytes Scene::stored_bytes(BlockId block, Position position) const {
  Bytes bytes;
  for (const auto [begin, count] : model::bytes_of(config_, group_, block, position)) {
    const Bytes part = memory_.download(begin.value - origin_bytes(), count);
    bytes.insert(bytes.end(), part.begin(), part.end());
  }
  return bytes;
}

void Scene::expect_bytes(BlockId block, Position position, std::span<const uint8_t> bytes) {
  for (const auto [begin, count] : model::bytes_of(config_, group_, block, position)) {
    std::ranges::copy(bytes.first(count), &expected_memory_[begin.value - origin_bytes()]);
    bytes = bytes.subspan(count);
  }
}

Violation Scene::compare_memory() const {
  return compare_arrays("the memory of " + group_words(config_, group_), expected_memory_,
                        memory_.download());
}

void ExpectedReport::expect(int64_t row, int64_t position) {
  const kernels::Report report{static_cast<int32_t>(row), static_cast<int32_t>(position)};
  smallest_ = std::min(smallest_.value_or(report), report);
}

Violation ExpectedReport::compare() {
  const std::optional<kernels::Report> found = words_.take()[0];
  if (found == smallest_) return {};
  const auto say = [](std::optional<kernels::Report> report) {
    return report ? absl::StrCat("row ", report->row, ", position ", report->position) : "clear";
  };
  return mismatch("the error word", say(smallest_), say(found));
}

}  // namespace kvproof::properties
