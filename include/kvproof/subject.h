// What a cache manager implements to be checked: it takes operations, plans device work, and
// describes its state in terms that say nothing of how it is stored.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "kvproof/commands.h"
#include "kvproof/operation.h"
#include "kvproof/tokens.h"
#include "kvproof/units.h"

namespace kvproof {

// Marks a block that a rebase has replaced, and that is held until the steps that read it settle.
inline constexpr int32_t kRetired = 1;

// A request's claim on a block. A group that rides on another has none of its own.
struct BlockUse {
  int32_t group = 0;
  Ordinal ordinal;
  // Tells apart several blocks at one group and ordinal. It is 0 for the block in use. Under
  // kBadBlockOrdinal, i marks the state after the ith draft. At any other ordinal, it may be
  // kRetired.
  int32_t beside = 0;
  BlockId block;
  bool locked = false;  // Otherwise held.

  friend auto operator<=>(const BlockUse&, const BlockUse&) = default;
};

struct RequestView {
  int32_t table_row = 0;
  bool active = false;
  bool committing = false;
  int32_t committed_tokens = 0;
  int32_t history_tokens = 0;
  int32_t capacity_tokens = 0;
  std::vector<BlockUse> blocks;  // Sorted.
  // The tokens past the history: those of unsettled steps, and drafts that await `accept`.
  int32_t ahead_tokens = 0;
  // Until its first resume, a request still shares the block in which its hit ends.
  bool has_resumed = false;

  friend bool operator==(const RequestView&, const RequestView&) = default;
};

struct PoolView {
  int32_t free_blocks = 0;
  std::vector<BlockId> droppable;  // In the order of eviction.

  friend bool operator==(const PoolView&, const PoolView&) = default;
};

struct CacheView {
  std::map<RequestId, RequestView> requests;
  // Every node of the radix tree, with its block or kNoBlock for each group.
  std::map<Prefix, std::vector<BlockId>> tree;
  std::vector<PoolView> pools;
  std::vector<PoolView> host_pools;

  const std::vector<PoolView>& pools_in(Tier tier) const {
    return tier == Tier::kDevice ? pools : host_pools;
  }
  friend bool operator==(const CacheView&, const CacheView&) = default;
};

class Subject {
 public:
  virtual ~Subject() = default;

  virtual Result apply(const Operation& operation) = 0;
  // Those of the last operation.
  virtual const Commands& commands() const = 0;
  virtual CacheView view() const = 0;
};

}  // namespace kvproof
