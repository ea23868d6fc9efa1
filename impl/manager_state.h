// Everything that a cache manager stores, and what works on all of it.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "impl/block_store.h"
#include "kvproof/subject.h"

namespace kvproof::impl {

// One group's part in one ordinal of a request.
struct Claim {
  Handle block = kNoHandle;
  BlockId cell = kNoBlock;  // The host's copy of the page-index cell, before expansion.
};

// A ring, a state, or the state after a draft: what is locked under kBadBlockOrdinal.
struct LiveBlock {
  int32_t group = 0;
  int32_t draft = 0;
  Handle block;
};

// A block that a rebase has replaced, while so many unsettled steps still read it.
struct RetiredBlock {
  int32_t ordinal = 0;
  int32_t group = 0;
  Handle block;
  int32_t readers = 0;
};

// What a request was told to do while a step of it was unsettled.
enum class Leave : uint8_t { kNo, kSuspend, kClose };

// The vectors keep their memory for the row's next request.
struct Request {
  RequestId id;
  int32_t table_row = 0;
  NodeId cursor = kNoNode;  // At its last committed block; kNoNode once it has stopped committing.
  int32_t priority = 0;
  int32_t committed_tokens = 0;
  int32_t history_tokens = 0;
  int32_t capacity_tokens = 0;
  int32_t ahead_tokens = 0;  // In unsettled steps, or drafts.
  int32_t draft_tokens = 0;  // The last of those.
  int32_t unsettled_steps = 0;
  int64_t suspended_at = 0;
  Leave leave = Leave::kNo;
  bool active = false;
  bool pins = false;  // While it is active, and while its blocks are brought to the device.
  bool has_resumed = false;
  bool is_in_batch = false;  // The one being planned.
  // [ordinal, group]. Until the first resume this includes the snapshots that were hit.
  std::vector<Claim> claims;
  std::vector<LiveBlock> live;  // By group and draft.
  std::vector<RetiredBlock> retired;
  // The tokens after the cursor are those from `tail_begin` on, with their item codes held.
  std::vector<Token> tail;
  size_t tail_begin = 0;

  bool committing() const { return cursor != kNoNode; }
  std::span<const Token> uncommitted() const { return std::span(tail).subspan(tail_begin); }

  // Calls `visit(group, block)` in the order of release, but not for the retired ones.
  template <class Visit>
  void for_each_block(int32_t groups, Visit visit) const {
    for (int64_t first = std::ssize(claims) - groups; first >= 0; first -= groups) {
      for (int32_t group = 0; group < groups; ++group) {
        if (claims[first + group].block != kNoHandle) visit(group, claims[first + group].block);
      }
    }
    for (const LiveBlock& one : live) visit(one.group, one.block);
  }
};

struct ManagerState {
  ManagerState(const Config& geometry, BlockStore::MayPrune may_prune)
      : config(geometry), store(geometry, may_prune, commands) {}

  // Puts the request at the end of the list of suspended requests whose blocks may be offloaded, or
  // takes it off that list.
  void list_as_suspended(Request& request, bool is_suspended);

  Config config;
  Commands commands;  // Of the last operation.
  BlockStore store;
  absl::flat_hash_map<int64_t, int32_t> rows;  // By request id.
  std::vector<Request> requests;               // By table row.
  std::vector<int32_t> free_rows;
  int64_t suspensions = 0;  // The clock for `suspended_at`.
  // Only with a host tier: the rows of the suspended requests, by that clock.
  absl::btree_map<int64_t, int32_t> suspended;
  // By pool: no request that was suspended before this has a movable block.
  std::vector<int64_t> offloaded_until = std::vector<int64_t>(config.pools.size());
  std::optional<int64_t> allocations_before_failure;
};

// Frees the given number of device blocks in each pool, for an operation that also takes
// `table_rows` rows. If that is not possible, it refuses, and moves and evicts nothing.
Result make_room(ManagerState& state, std::span<const int64_t> needed, int32_t table_rows = 0);

CacheView describe(const ManagerState& state);
// Its two parts: the requests, and the tree with the pools.
// The first reuses the memory of the requests that `view` has.
void describe_requests(const ManagerState& state, CacheView& view);
void describe_blocks(const ManagerState& state, CacheView& view);

// Recounts all bookkeeping. Returns the id of an invariant that fails, or nothing.
std::string_view audit(const ManagerState& state);

}  // namespace kvproof::impl
