// Follows a manager's KV events, as a router that sends requests to their prefixes would.
//
// Twin blocks may be stored twice under one key, and removed once or twice. So a hit needs more
// stores than removals, and a block must be there only while its last event is a store.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "properties/manager/memory.h"

namespace kvproof::managers {

class Router {
 public:
  Router(int32_t block_tokens, Tally& tally) : block_tokens_(block_tokens), tally_(tally) {}

  // The events at the end of this step may still announce the hit.
  void note_hit(const Row& row, const std::vector<int32_t>& table);
  void end_step(const std::vector<Event>& events, Memory& memory);

 private:
  struct Key {
    Digest prefix = kEmptyPrefix;
    int32_t length = 0;
    int32_t stores = 0;  // Less its removals.
    bool is_listed = false;
  };
  struct Counts {
    int32_t stores = 0;
    int32_t listed_keys = 0;
    int32_t length = 0;
  };
  struct Hit {
    Digest prefix;
    int64_t request;
    int32_t position;
    int32_t block;
  };

  // Returns the key if it names a whole block.
  const Key* store(const Event& event);
  void remove(uint64_t key);
  void count(const Key& key, int32_t sign);
  Counts counts_of(Digest prefix) const;

  int32_t block_tokens_;
  Tally& tally_;
  absl::flat_hash_map<uint64_t, Key> keys_;  // Removed ones too, which may still be a parent.
  absl::flat_hash_map<Digest, Counts> prefixes_;
  std::vector<Hit> unannounced_;
};

}  // namespace kvproof::managers
