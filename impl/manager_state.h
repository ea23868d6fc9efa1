// Everything that a cache manager stores, and the two ways to read it whole.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "impl/block_store.h"
#include "kvproof/subject.h"

namespace kvproof::impl {

// One group's part in one ordinal of a request.
struct Claim {
  BlockId block = kNoBlock;
  BlockId cell = kNoBlock;  // The host's copy of the page-index cell, before expansion.
};

// The vectors keep their memory for the row's next request.
struct Request {
  int32_t table_row = 0;
  NodeId cursor = kNoNode;  // At its last committed block; kNoNode once it has stopped committing.
  int32_t priority = 0;
  int32_t committed_tokens = 0;
  int32_t history_tokens = 0;
  int32_t capacity_tokens = 0;
  bool active = false;
  bool scheduled = false;
  // [ordinal, group]. Until the first resume this includes the snapshots that were hit.
  std::vector<Claim> claims;
  std::vector<BlockId> live;  // By group: its ring or state, under kBadBlockOrdinal.
  // The tokens after the cursor are those from `tail_begin` on.
  std::vector<Token> tail;
  size_t tail_begin = 0;

  bool committing() const { return cursor != kNoNode; }
};

struct ManagerState {
  ManagerState(const Config& geometry, BlockStore::MayPrune may_prune)
      : config(geometry), store(geometry, may_prune) {}

  Config config;
  BlockStore store;
  absl::flat_hash_map<int64_t, int32_t> rows;  // By request id.
  std::vector<Request> requests;               // By table row.
  std::vector<int32_t> free_rows;
};

CacheView describe(const ManagerState& state);

// Recounts all bookkeeping. Returns the id of an invariant that fails, or nothing.
std::string_view audit(const ManagerState& state);

}  // namespace kvproof::impl
