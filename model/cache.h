// The reference model's state. It is a value, and stores nothing that can be derived:
//
//  - The radix tree is the set of prefixes with a published block at or below them. So it has no
//    nodes to prune or re-attach: they come and go with the blocks.
//  - A block is locked, held, droppable or free according to who names it (blocks.h).
//  - A table is the expansion of a request's locked blocks (addresses.h).
//
// Read blocks.h, tree.h and operations.cc in that order.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/operation.h"
#include "kvproof/subject.h"

namespace kvproof::model {

// Where a request uses a block. Sorts in the order of release: descending ordinal, then group.
struct Place {
  Ordinal ordinal;
  int32_t group = 0;

  friend bool operator<(const Place& a, const Place& b) {
    return a.ordinal != b.ordinal ? a.ordinal > b.ordinal : a.group < b.group;
  }
};

struct Request {
  Scope scope;
  int32_t priority = kDefaultPriority;
  Tokens history;  // Every token that was hit or computed.
  int32_t committed_tokens = 0;
  int32_t capacity_tokens = 0;
  bool active = false;
  bool committing = true;
  std::map<Place, BlockId> blocks;
};

// Where a block is published: it holds a group's data for the end of a prefix.
struct Key {
  Prefix prefix;
  int32_t group = 0;

  friend auto operator<=>(const Key&, const Key&) = default;
};

struct Published {
  BlockId block;
  int32_t priority = kDefaultPriority;
  int64_t released_at = 0;
};

struct Cache {
  Config config;
  std::map<RequestId, Request> requests;
  std::map<Key, Published> published;
  std::optional<std::vector<StepRow>> unsettled_step;
  int64_t releases = 0;  // The clock for `released_at`.
};

struct Transition {
  Result result;
  Cache cache;
};

// The config must be valid. An empty cache is `Cache{config}`.
Transition apply(Cache cache, const Operation& operation);

// The model has no table rows, so every `table_row` is 0.
CacheView view(const Cache& cache);

}  // namespace kvproof::model
