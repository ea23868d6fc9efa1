#include "properties/engine/serving/pressure.h"

#include <algorithm>
#include <array>

namespace kvproof::engines {
namespace {

using properties::Dice;

constexpr int32_t kLargestBlockTokens = 640;
constexpr int32_t kMostOwnContextTokens = 4200;
constexpr int32_t kManySpareBlocks = 100;

}  // namespace

int32_t block_tokens_of(const Sizes& sizes, const Declaration& declaration) {
  return sizes.block_tokens > 0 ? sizes.block_tokens : declaration.least_block_tokens;
}

Sizes own_sizes(const Declaration& declaration) {
  return {.max_model_len = std::min(declaration.own_max_model_len, kMostOwnContextTokens)};
}

Sizes small_sizes(Dice& dice, const Declaration& declaration, uint64_t turn) {
  constexpr std::array kMultiples = {1, 3, 1, 2, 1, 5, 1};
  const int32_t least = declaration.least_block_tokens;
  const int32_t block = least * std::min(kMultiples[turn % kMultiples.size()],
                                         std::max(1, kLargestBlockTokens / least));
  // One request then goes round the pool, and gets back blocks that its window has left.
  const bool is_long = declaration.own_window_tokens > 0 && block <= 32 &&
                       turn % kMultiples.size() % (declaration.has_host_pool ? 2 : 4) == 0 &&
                       turn % kMultiples.size() > 0;
  const int32_t blocks = is_long       ? dice.between(16, 24)
                         : block <= 32 ? dice.between(5, 12)
                                       : dice.between(block > 256 ? 3 : 4, 6);
  Sizes sizes{.block_tokens = block,
              .max_model_len = std::min(declaration.own_max_model_len,
                                        block * blocks + dice.one_of({0, 0, 1, block / 2})),
              .max_requests = dice.one_of({3, 4, 6, 8})};
  if (declaration.own_window_tokens > 0) {
    sizes.window_tokens = block * dice.between(1, 2);
    if (!declaration.has_chunks)
      sizes.window_tokens += dice.one_of({0, 0, 1, 2, -1, block / 2, -block / 2});
  }
  const int32_t least_step = std::max({block, (declaration.takes_images ? 2 : 1) * kMostImageTokens,
                                       sizes.max_requests * 2 * (declaration.draft_tokens + 1)});
  const int32_t whole = std::max(sizes.max_model_len, least_step);
  const std::array most_step = {2 * least_step, whole * 3 / 4, whole};
  const int32_t most =
      std::clamp(most_step[is_long ? 0 : turn % most_step.size()], least_step, whole);
  sizes.step_tokens =
      !declaration.chunks_prefill || most == whole ? whole : dice.between(least_step, most);
  return sizes;
}

void draw_pressure(Dice& dice, const Declaration& declaration, Sizes& sizes) {
  const int32_t block = block_tokens_of(sizes, declaration);
  const int32_t longest_blocks = (sizes.max_model_len / block + 1) * declaration.groups;
  const int32_t kind = dice.between(0, 9);
  sizes.spare_blocks = kind < 5   ? dice.between(0, kFewSpareBlocks)
                       : kind < 9 ? dice.between(0, std::min(2 * longest_blocks, kManySpareBlocks))
                                  : 20 * std::min(longest_blocks, kManySpareBlocks);
  if (declaration.limits_chunks && sizes.block_tokens > 0) {
    sizes.chunk_tokens =
        dice.between(block, std::max(block, std::min(sizes.step_tokens, sizes.max_model_len) - 1));
  }
}

void draw_ranks_and_host_pool(Dice& dice, const Declaration& declaration, uint64_t start,
                              Sizes& sizes) {
  // A second rank doubles the cost, and without a connector it does much as the first.
  const uint64_t period = declaration.transfers ? 2 : 4;
  if (declaration.has_tensor_ranks) sizes.tensor_ranks = start % period == 1 ? 2 : 1;
  if (!declaration.has_host_pool) return;
  const int32_t longest_blocks =
      (sizes.max_model_len / sizes.block_tokens + 1) * declaration.groups;
  // Stores in flight fill one that is smaller than a request, so that others must wait.
  const std::array quarters = {16, 1, 5, 1, 40, 2};
  sizes.host_blocks = longest_blocks * quarters[start % quarters.size()] / 4 + dice.between(1, 4);
}

Delay random_delay(Dice& dice, const Declaration& declaration) {
  const auto turns = [&] { return dice.one_of({0, 1, 1, 2, 3, 6, 12}); };
  Delay delay{{dice.between(0, 1), turns(), turns(), dice.one_of({0, 0, 1})}};
  if (declaration.cards > 1 && dice.percent(40))
    delay.card = dice.between(0, declaration.cards - 1);
  return delay;
}

}  // namespace kvproof::engines
