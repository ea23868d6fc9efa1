// The reference model's state. It is a value, and no rule keeps anything that can be derived:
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
#include <utility>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/operation.h"
#include "kvproof/subject.h"
#include "model/published.h"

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

struct Cache {
  Config config;
  std::map<RequestId, Request> requests;
  PublishedBlocks published;
  std::deque<std::vector<StepRow>> unsettled_steps;  // The oldest first.
  int64_t clock = 0;                                 // For `released_at` and `suspended_at`.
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
// The same, for a caller that has no more use for the old cache.
std::pair<Result, Shortage> apply_in_place(Cache& cache, const Operation& operation);

// The model has no table rows, so every `table_row` is 0.
CacheView view(const Cache& cache);
RequestView view(const Cache& cache, RequestId id);
// The parts of `view`. Each replaces what is in `seen`, and reuses its memory where it can.
void view_request(const Cache& cache, RequestId id, RequestView& seen);
void view_tree(const Cache& cache, CacheView& seen);
void view_pools(const Cache& cache, CacheView& seen);

}  // namespace kvproof::model
