// Short names for the tree's nodes, whose prefixes may be very long.
#pragma once

#include <map>
#include <string>

#include "kvproof/tokens.h"

namespace kvproof::picture {

class NodeIds {
 public:
  std::string key_of(const Prefix& prefix) {
    const auto [found, is_new] = ids_.try_emplace(prefix, next_);
    next_ += is_new ? 1 : 0;
    return "node:" + std::to_string(found->second);
  }
  void forget(const Prefix& prefix) { ids_.erase(prefix); }

 private:
  std::map<Prefix, int64_t> ids_;
  int64_t next_ = 0;
};

}  // namespace kvproof::picture
