// The block copies that an operation implies. The model only says who has which block.
#pragma once

#include <cstdint>
#include <optional>

#include "model/cache.h"

namespace kvproof::wiring {

struct Copy {
  enum class Reason : uint8_t {
    kFork,        // The child gets the block that both go on writing to.
    kSnapshot,    // The tree gets a block that is not yet full.
    kPartialHit,  // A request gets the tree's block in which its hit ends.
  };

  Reason reason = Reason::kFork;
  BlockId source;
  BlockId destination;
};

// For the last group of a config from `config_of`, and an operation that the model allowed.
std::optional<Copy> copy_of(const model::Cache& before, const Operation& operation,
                            const model::Cache& after);

}  // namespace kvproof::wiring
