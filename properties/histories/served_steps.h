// The steps of a history, with the blocks that the model gives their requests.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "model/addresses.h"
#include "model/cache.h"
#include "properties/histories/history.h"

namespace kvproof::contracts {

struct ServedRow {
  BatchRow batch;  // The rest is empty for padding.
  RequestId request;
  Prefix prefix;  // With this step's tokens.
  int32_t hit_tokens = 0;
  std::vector<model::BlockList> blocks;  // By group.
};

struct ServedStep {
  int64_t operations = 0;  // Up to and including this one.
  std::vector<ServedRow> rows;
};

// Is shown each operation that the model allows.
using Watcher = std::function<void(const model::Cache& before, const Operation& operation,
                                   const model::Cache& after)>;

std::vector<ServedStep> served_steps(const properties::History& history,
                                     const Watcher& watcher = {});

}  // namespace kvproof::contracts
