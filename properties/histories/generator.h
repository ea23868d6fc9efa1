// Random histories, as a RapidCheck state machine over the model.
#pragma once

#include <cstdint>
#include <optional>

#include "properties/histories/geometry.h"
#include "properties/histories/history.h"

namespace kvproof::properties {

// The `index`th history of a seed. Without a layout to follow, it draws its own geometry, and
// likewise its features.
History generate_history(uint64_t seed, uint64_t index, const std::optional<Config>& layout,
                         std::optional<Features> features = {});

// `dice` is split from `random`, and has drawn the geometry.
History generate_history(const rc::Random& random, Dice& dice, const Geometry& geometry);

}  // namespace kvproof::properties
