// The config of a random history. Pools are tiny, so that eviction is constant.
#pragma once

#include <cstdint>

#include "kvproof/config.h"
#include "properties/histories/features.h"
#include "properties/search/dice.h"

namespace kvproof::properties {

struct Geometry {
  Config config;
  int32_t reach_tokens = 0;     // How far one resize may grow a request.
  int32_t most_operations = 0;  // Fewer where each is costly.
  Features features;  // Those that need nothing of the config are used only if named here.
};

// Any mix of groups, pools, pages and strides; now and then a real deployment or a long context.
Geometry random_geometry(Dice& dice, Features features);

// A tiny one that also has chunks, compressed groups, or heads that are packed with their scales.
Geometry random_varied_geometry(Dice& dice, Features features);

// The given layout on a few of its blocks, from either end of each pool, and a few table rows.
Geometry narrowed_geometry(Dice& dice, const Config& config, Features features);

// A valid config with tiny sizes and high or low block ids.
Config random_tiny_config(Dice& dice, Features features = {});

// Often none or all, and else any.
Features random_features(Dice& dice);

}  // namespace kvproof::properties
