// The reference model's state. It is a value, and stores nothing that can be derived:
//
//  - The radix tree is the set of prefixes with a published block at or below them. So it has no
//    nodes to prune or re-attach: they come and go with the blocks.
//  - A block is locked, held, droppable or free according to who names it (blocks.h), and its id
//    says whether it is on the device or the host.
//  - A table is the expansion of a request's locked blocks (addresses.h).
//
// Read blocks.h, tree.h, room.h and operations.h in that order.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/operation.h"
#include "kvproof/subject.h"

namespace kvproof::model {

inline constexpr int32_t kSnapshot = -1;

// Where a request uses a block. Sorts in the order of release: descending ordinal, then group.
struct Place {
  Ordinal ordinal;
  int32_t group = 0;
  int32_t beside = 0;  // As in BlockUse; or, during a commit, kSnapshot.

  bool is_retired() const { return ordinal != kBadBlockOrdinal && beside == kRetired; }

  friend bool operator<(const Place& a, const Place& b) {
    return std::tie(b.ordinal, a.group, a.beside) < std::tie(a.ordinal, b.group, b.beside);
  }
};

// What a request was told to do while a step of it was unsettled.
enum class Leaving : uint8_t { kNo, kSuspend, kClose };

struct Request {
  Scope scope;
  int32_t priority = kDefaultPriority;
  Tokens history;  // Every token that was hit, computed or accepted.
  Tokens drafts;   // Computed, but neither accepted nor rejected.
  int32_t committed_tokens = 0;
  int32_t capacity_tokens = 0;
  bool active = false;
  bool committing = true;
  bool has_resumed = false;
  Leaving leaving = Leaving::kNo;
  int64_t suspended_at = 0;
  std::map<Place, BlockId> blocks;
  std::map<Place, int64_t> readers;  // Of each retired block: the steps that have yet to settle.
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
};

struct Block {
  int32_t pool = 0;
  BlockId id;

  friend auto operator<=>(const Block&, const Block&) = default;
};

struct Cache {
  Config config;
  std::map<RequestId, Request> requests;
  std::map<Key, Published> published;
  std::deque<std::vector<StepRow>> unsettled_steps;  // The oldest first.
  std::map<Block, int64_t> released_at;
  int64_t clock = 0;  // For `released_at` and `suspended_at`.
  std::optional<int32_t> allocations_before_failure;
};

// Why an operation was refused for want of memory.
enum class Shortage : uint8_t {
  kNone,
  kReal,      // There is no table row or no room.
  kInjected,  // There is room, but a FailAllocation has struck.
};

struct Transition {
  Result result;
  Cache cache;
  Shortage shortage = Shortage::kNone;
};

// The config must be valid. An empty cache is `Cache{config}`.
Transition apply(Cache cache, const Operation& operation);

// The model has no table rows, so every `table_row` is 0.
CacheView view(const Cache& cache);
RequestView view(const Cache& cache, RequestId id);

}  // namespace kvproof::model
