// What a manager knows of its tree and the model does not. When a request's node is pruned and
// another request makes it again, the first still stands on the old one until it next publishes.
// No view shows that, but the manager's events do.
#pragma once

#include <map>
#include <span>

#include "kvproof/operation.h"
#include "model/cache.h"
#include "model/events.h"

namespace kvproof::explorer {

// For each such request, the first node on its committed path that has been made again.
using Orphans = std::map<RequestId, Ordinal>;

// An operation that was not refused.
struct TreeChange {
  const Operation& operation;
  int32_t committed_before;  // Of a commit: its request's committed tokens.
  const model::Cache& after;
  std::span<const Prefix> stored_nodes;
  const model::Contents& tree;
};

Orphans orphans_after(Orphans orphans, const TreeChange& change);

}  // namespace kvproof::explorer
