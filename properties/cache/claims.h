// Everything that a view says each block is for.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "kvproof/subject.h"

namespace kvproof::properties {

// A request, or else a node, names a block.
struct Claim {
  int32_t pool = 0;
  BlockId block;
  int32_t group = 0;
  Ordinal ordinal;
  const Prefix* node = nullptr;  // In the view.
  RequestId request;
  bool writable = false;

  std::pair<int32_t, BlockId> id() const { return {pool, block}; }
};

// Sorted by block, and the nodes' claims on a block after the requests'.
std::vector<Claim> claims_of(const Config& config, const CacheView& view);

// Null if the request has no block there.
const BlockUse* find_use(const RequestView& request, int32_t group, Ordinal ordinal,
                         int32_t beside = 0);

// As in "active, committed 4, history 6, capacity 8".
std::string state_words(const RequestView& request);

}  // namespace kvproof::properties
