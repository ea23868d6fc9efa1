#include "properties/histories/kernel_inputs/generator.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "model/blocks.h"
#include "properties/histories/geometry.h"
#include "properties/histories/presets.h"

namespace kvproof::properties {
namespace {

// The order of the draws decides what a stored `kernel_seed` means.
class InputDrawer {
 public:
  InputDrawer(Dice& dice, KernelId kernel) : dice_(dice), input_{kernel} {}

  KernelInput draw() {
    using enum KernelId;
    switch (input_.kernel) {
      case kUpdateTables:
        draw_all_groups();
        draw_updates();
        break;
      case kMapSlots:
        draw_all_groups();
        draw_batch();
        input_.spare = dice_.one_of({0, 1, 70});
        break;
      case kWriteKv:
      case kWriteKvFp8:
      case kGatherKv:
        draw_tokens();
        if (input_.kernel == kWriteKvFp8) draw_scales();
        if (input_.kernel != kGatherKv) draw_stray_slots();
        break;
      case kCopyBlocks:
        draw_copies();
        break;
      case kWriteEntries:
        draw_entry_writes();
        break;
      case kGatherEntries:
        draw_group(GroupKind::kPooled);
        draw_table(input_.group);
        draw_batch();
        input_.spare = dice_.between(-2, 2);
        break;
      case kExpandTopK:
        draw_queries();
        break;
      case kTopKToSlots32:
      case kTopKToSlots64:
        draw_selections();
        break;
    }
    return std::move(input_);
  }

 private:
  std::vector<int32_t> shuffled(int32_t first, int32_t end) {
    std::vector<int32_t> numbers(end - first);
    std::iota(numbers.begin(), numbers.end(), first);
    for (int32_t at = 1; at < end - first; ++at) {
      std::swap(numbers[at], numbers[dice_.between(0, at)]);
    }
    return numbers;
  }

  // From `first` to before `end`, or now and then just outside.
  int32_t nearly_within(int32_t first, int32_t end) {
    return dice_.percent(1) ? dice_.one_of({first - 1, end}) : dice_.between(first, end - 1);
  }

  // One draw would do, but stored seeds count on one for every 8 bytes.
  void draw_data(int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 8) input_.data_seed = dice_.bits();
  }

  // A tiny config with a group of this kind.
  void draw_group(GroupKind kind, Features features = {}) {
    // Most sizes are powers of two, for which a kernel may shift where it should divide.
    const bool is_odd_size = dice_.percent(40);
    std::vector<int32_t> groups;
    while (groups.empty()) {
      config_ = random_tiny_config(dice_, features);
      if (is_odd_size && std::has_single_bit<uint32_t>(config_.rank_tokens())) continue;
      groups = model::groups_of_kind(config_, kind);
    }
    input_.group = dice_.one_of(groups);
  }

  void draw_table(int32_t group) {
    const GroupConfig& shape = config_.groups[group];
    const PoolConfig& pool = config_.pools[shape.pool];
    input_.stale_sides.resize(config_.groups.size());
    input_.stale_sides[group] = dice_.one_of({0, 1, -1});
    const int32_t gap_chance = dice_.one_of({0, 0, 30});
    std::vector<int32_t> free = shuffled(pool.first_block, pool.num_blocks);
    for (Ordinal ordinal{0}; ordinal.value < ordinals_of(config_, shape); ++ordinal.value) {
      for (int32_t row = 0; row < config_.max_requests && !free.empty(); ++row) {
        if (dice_.percent(gap_chance)) continue;
        input_.cells.push_back({group, row, ordinal, BlockId{free.back()}});
        free.pop_back();
      }
    }
    draw_data(pool.blocks_in(Tier::kDevice) * pool.stride_bytes[shape.tensor]);
  }

  void draw_all_groups() {
    config_ = random_tiny_config(dice_, random_features(dice_));
    input_.rank = dice_.between(0, config_.ranks - 1);
    for (int32_t group = 0; group < config_.group_count(); ++group) draw_table(group);
  }

  // Rows that are ragged, empty or padding, and may run past their table.
  void draw_batch() {
    std::vector<BatchRow>& batch = input_.batch;
    for (const int32_t table_row : shuffled(0, config_.max_requests)) {
      while (dice_.percent(20)) batch.push_back({.token_count = dice_.between(0, 3)});
      if (dice_.percent(15)) continue;
      const int32_t reach = dice_.one_of({2 * config_.block_tokens, config_.max_model_len});
      const Position first{dice_.between(0, reach)};
      batch.push_back({table_row, first, dice_.between(0, dice_.one_of({2, reach}))});
      // One more than the table has cells for.
      if (config_.draft_tokens > 0) {
        batch.back().draft_tokens = dice_.between(0, config_.draft_tokens + 1);
      }
    }
  }

  void draw_updates() {
    std::set<std::tuple<int32_t, int32_t, Ordinal>> named;
    for (int32_t tries = dice_.one_of({3, 20, 200}); tries > 0; --tries) {
      const int32_t group = nearly_within(0, config_.group_count());
      const GroupConfig& shape = config_.groups[std::clamp(group, 0, config_.group_count() - 1)];
      const PoolConfig& pool = config_.pools[shape.pool];
      const int32_t row = nearly_within(0, config_.max_requests);
      const Ordinal ordinal{nearly_within(0, ordinals_of(config_, shape))};
      const BlockId block{dice_.percent(25) ? -1
                                            : nearly_within(pool.first_block, pool.num_blocks)};
      if (named.emplace(group, row, ordinal).second) {
        input_.updates.push_back({group, row, ordinal, block});
      }
    }
  }

  void draw_tokens() {
    draw_group(dice_.one_of(traits_of(input_.kernel).kinds));
    draw_table(input_.group);
    draw_batch();
    // The arrays may be longer than the batch, as under a CUDA graph.
    input_.spare = dice_.between(0, 2);
    const int64_t rows = std::ssize(tokens_of(input_.batch)) + input_.spare;
    for (const TokenPart part : parts_of(input_.shape())) draw_data(rows * part.token_bytes());
  }

  void draw_scales() {
    input_.fp8_format = dice_.one_of({Fp8Format::kE4m3fn, Fp8Format::kE4m3fnuz});
    for (std::vector<float>* scales : {&input_.first_scales, &input_.second_scales}) {
      scales->resize(dice_.percent(50) ? 1 : parts_of(input_.shape())[0].heads);
      for (float& scale : *scales) scale = dice_.one_of({1.0F, 0.25F, 0.3F, 7.0F});
    }
  }

  void draw_stray_slots() {
    const std::vector<BatchToken> tokens = tokens_of(input_.batch);
    for (int32_t at = 0; at < std::ssize(tokens); ++at) {
      const model::BlockList blocks = blocks_of(input_, input_.group, tokens[at].table_row);
      const Slot own = model::slot_of(config_, input_.group, blocks, tokens[at].position);
      if (own != kNoSlot || !dice_.percent(2)) continue;
      input_.stray_slots.push_back(
          {at, dice_.one_of({foreign_slot(config_, input_.group), Slot{int64_t{1} << 62}})});
    }
  }

  void draw_copies() {
    draw_group(GroupKind::kSsm);
    if (dice_.percent(30)) {
      config_.groups[input_.group].state_bytes = dice_.one_of({4096, 4100, 10'000});
      set_dense_strides(config_);
    }
    draw_table(input_.group);
    const PoolConfig& pool = config_.pools[input_.shape().pool];
    const BlockId foreign{pool.num_blocks};
    // Sources and destinations lie on opposite sides of `middle`.
    const int32_t middle = dice_.between(pool.first_block, pool.num_blocks - 1);
    const bool upwards = dice_.percent(50);
    for (BlockId to{pool.first_block}; to.value < pool.num_blocks; ++to.value) {
      if (to.value == middle || (to.value > middle) != upwards || dice_.percent(25)) continue;
      const BlockId from{dice_.percent(25) ? -1
                         : upwards         ? dice_.between(pool.first_block, middle)
                                           : dice_.between(middle, pool.num_blocks - 1)};
      input_.copies.push_back(
          dice_.percent(5) ? dice_.one_of<KernelInput::Copy>({{foreign, to}, {from, foreign}})
                           : KernelInput::Copy{from, to});
    }
  }

  void draw_entry_writes() {
    draw_group(GroupKind::kPooled);
    draw_table(input_.group);
    const size_t pooled_cells = input_.cells.size();
    const std::optional<int32_t> ring = input_.shape().ring;
    draw_table(ring.value_or(input_.group));
    if (!ring) input_.cells.resize(pooled_cells);  // Those draws too are only for stored seeds.
    input_.data_seed = dice_.bits();
    draw_batch();
    if (input_.shape().fp8_format != Fp8Format::kE4m3fn)
      input_.fp8_limit = dice_.one_of({240, 224});
  }

  void draw_queries() {
    const int32_t entry_tokens = input_.entry_tokens = dice_.one_of({1, 2, 3, 4, 16});
    input_.width = dice_.one_of({1, 3, 40});
    input_.spare = dice_.one_of({0, 1, 50});
    const int32_t columns = (input_.width + 1) * entry_tokens - 1 + input_.spare;
    input_.queries.resize(dice_.between(1, 6));
    for (auto& [position, picks] : input_.queries) {
      position.value = dice_.between(-1, dice_.one_of({2 * columns, kMaxModelLen - 1}));
      const int32_t unseen = position.value / entry_tokens + 1;
      for (int32_t pick = 0; pick < input_.width; ++pick) {
        const int32_t any = dice_.between(0, unseen);
        picks.emplace_back(
            dice_.one_of({any, any, any, -1, unseen - 1, std::numeric_limits<int32_t>::max()}));
      }
    }
  }

  void draw_selections() {
    draw_group(GroupKind::kFull, random_features(dice_));
    input_.rank = dice_.between(0, config_.ranks - 1);
    draw_table(input_.group);
    input_.stride_padding = dice_.one_of({0, 0, 3});
    const int32_t width = input_.width = dice_.one_of({1, 31, 64, 65, 200, 512, 512, 600, 1100});
    const int32_t reach = dice_.one_of({config_.block_tokens, config_.max_model_len + 40});
    input_.compacts = dice_.percent(50);
    input_.selections.resize(dice_.between(1, 5));
    for (auto& [table_row, tokens] : input_.selections) {
      table_row = dice_.percent(15) ? kPaddingRow : nearly_within(0, config_.max_requests);
      const model::BlockList blocks = blocks_of(input_, input_.group, table_row);
      const int32_t gap = dice_.between(0, 2 * width);
      for (int32_t column = 0; column < width; ++column) {
        Position& token = tokens.emplace_back(dice_.percent(25) ? -1 : dice_.between(0, reach));
        // Long stretches in which every token has a slot take a path of their own.
        const bool is_dense = width > 200 && column != gap;
        for (int32_t tries = 0; is_dense && tries < 40; ++tries) {
          if (model::slot_on_rank(config_, input_.group, input_.rank, blocks, token) != kNoSlot)
            break;
          token.value = dice_.between(0, reach);
        }
      }
    }
  }

  Dice& dice_;
  KernelInput input_;
  Config& config_ = input_.config;
};

}  // namespace

KernelInput random_kernel_input(Dice& dice, KernelId kernel) {
  return InputDrawer(dice, kernel).draw();
}

std::vector<KernelInput> random_kernel_inputs(uint64_t seed) {
  rc::Random random(rc::Random::Key{seed});
  std::vector<KernelInput> inputs;
  for (const KernelTraits& kernel : kernel_traits()) {
    Dice dice(random.split());
    inputs.push_back(random_kernel_input(dice, kernel.id));
  }
  return inputs;
}

}  // namespace kvproof::properties
