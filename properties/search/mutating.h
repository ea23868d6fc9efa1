// What the mutators of all domains share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "properties/search/dice.h"
#include "properties/search/halving.h"

namespace kvproof::properties {

// Otherwise the mutants of mutants would grow all night.
inline constexpr int32_t kMostKeptOperations = 300;

// Its key is that of no generated history.
inline Dice mutant_dice(uint64_t seed, uint64_t index) {
  return Dice(rc::Random(rc::Random::Key{seed, index, 0, 1}));
}

template <class History>
int32_t size_of(const History& history) {
  return static_cast<int32_t>(history.operations.size());
}

template <class History>
void drop_a_few(Dice& dice, History& history) {
  const int32_t first = dice.between(0, size_of(history));
  const int32_t count = dice.between(0, std::min(size_of(history) - first, 4));
  history = without(std::move(history), first, count);
}

}  // namespace kvproof::properties
