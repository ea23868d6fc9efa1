// What KV events mean: someone who hears them all knows the tree, and each block's tier.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "kvproof/commands.h"
#include "kvproof/subject.h"

namespace kvproof::model {

// By node, the tier of each group that has a block there.
using Contents = std::map<Prefix, std::map<int32_t, Tier>>;

Contents contents_of(const Config& config, const CacheView& view);

class Listener {
 public:
  // Returns why the event makes no sense after those before it, if so.
  std::optional<std::string_view> hear(const KvEvent& event);

  const Contents& contents() const { return contents_; }
  const Prefix& prefix_of(int64_t node) const { return nodes_.at(node).prefix; }

 private:
  struct Node {
    Prefix prefix;
    std::optional<int64_t> parent;
    int32_t children = 0;
  };

  std::optional<std::string_view> add_node(const KvEvent& event);

  std::map<int64_t, Node> nodes_;
  Contents contents_;
};

}  // namespace kvproof::model
