#include "properties/cache/per_kernel/scene.h"

#include "base/mix.h"
#include "kernels/layouts.h"

namespace kvproof::properties {

Bytes data_of(const KernelInput& input, Data purpose, int64_t count) {
  const uint64_t seed = mix(input.data_seed, static_cast<uint64_t>(purpose));
  Bytes bytes(count);
  uint64_t bits = 0;
  for (int64_t at = 0; at < count; ++at) {
    bits = at % 8 == 0 ? mix(seed, at) : bits >> 8U;
    bytes[at] = static_cast<uint8_t>(bits);
  }
  return bytes;
}

Scene::Scene(const KernelInput& input, kernels::Device& device, int32_t group)
    : config_(input.config),
      group_(group),
      rank_(input.rank),
      lists_(config_.max_requests),
      cells_(device),
      memory_(device),
      table_{kernels::table_layouts(config_, rank_)[group]} {
  const PoolConfig& pool = config_.pools[shape().pool];
  const int32_t ordinals = ordinals_of(config_, shape());
  const int32_t row_cells = std::ssize(model::table_row(config_, group, {BlockId{0}})) * ordinals;
  const int32_t side = group < std::ssize(input.stale_sides) ? input.stale_sides[group] : 0;
  const PageIndex filler = side == 0  ? kBadPageIndex
                           : side > 0 ? table_.layout.pages.end
                                      : PageIndex{table_.layout.pages.first.value - 1};
  expected_cells_.assign(static_cast<size_t>(row_cells) * config_.max_requests, filler);
  for (model::BlockList& list : lists_) list.assign(ordinals, kNoBlock);
  for (const KernelInput::Cell& cell : input.cells) {
    if (cell.group == group) expect_block(cell.table_row, cell.ordinal, cell.block);
  }
  table_.cells = cells_.assign(expected_cells_);
  expected_memory_ = data_of(input, Data::kMemory,
                             pool.blocks_in(Tier::kDevice) * pool.stride_bytes[shape().tensor]);
  tensor_ = {kernels::tensor_layout(config_, group), memory_.assign(expected_memory_)};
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
