// The hits that an engine owes. It owes none once it may have had to evict, and never more than
// every sound policy of keeping blocks would give.
#pragma once

#include <cstdint>
#include <vector>

#include "properties/engine/serving/declaration.h"
#include "properties/engine/serving/request.h"

namespace kvproof::engines {

class Promises {
 public:
  // Every group's blocks end at each multiple of `block_tokens`.
  Promises(const Declaration& declaration, int32_t block_tokens)
      : declaration_(declaration), block_tokens_(block_tokens) {}

  // Its client has seen its first token, so its prompt is computed.
  void note_computed(const Request& request);
  void forget() { prompts_.clear(); }
  // Sets the request's `owed_hit_tokens`.
  void promise(Request& request) const;

 private:
  struct Prompt {
    std::string owner;
    std::vector<PrefixHash> prefixes;
  };

  const Declaration& declaration_;
  int32_t block_tokens_;
  std::vector<Prompt> prompts_;
};

}  // namespace kvproof::engines
