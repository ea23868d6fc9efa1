// Sizes and delays under which an engine is always short of something.
#pragma once

#include "properties/engine/serving/declaration.h"
#include "properties/engine/serving/history.h"
#include "properties/search/mutating.h"

namespace kvproof::engines {

inline constexpr int32_t kFewSpareBlocks = 2;

int32_t block_tokens_of(const Sizes& sizes, const Declaration& declaration);

Sizes own_sizes(const Declaration& declaration);
// `turn` and `start` go through the kinds of each size, so that a short run has them all.
Sizes small_sizes(properties::Dice& dice, const Declaration& declaration, uint64_t turn);
void draw_ranks_and_host_pool(properties::Dice& dice, const Declaration& declaration,
                              uint64_t start, Sizes& sizes);
// Those sizes that need no new start.
void draw_pressure(properties::Dice& dice, const Declaration& declaration, Sizes& sizes);

Delay random_delay(properties::Dice& dice, const Declaration& declaration);

}  // namespace kvproof::engines
