// The searches of partial reuse. Siblings that start alike are neighbours in dictionary order. So a
// search takes logarithmic time, plus one step for each neighbour that lacks the group's block.
#include <algorithm>

#include "impl/radix_tree.h"

namespace kvproof::impl {

bool RadixTree::precedes(const ChildKey& a, const ChildKey& b) const {
  if (a.parent != b.parent) return a.parent < b.parent;
  const auto [left, right] = std::ranges::mismatch(a.tokens, b.tokens);
  return right != b.tokens.end() && (left == a.tokens.end() || codes_.precedes(*left, *right));
}

size_t RadixTree::common_prefix(NodeId id, const ChildKey& key) const {
  if (nodes_[id].parent != key.parent) return 0;
  return std::ranges::mismatch(key.tokens, tokens(id)).in1 - key.tokens.begin();
}

int32_t RadixTree::longest_cover(NodeId parent, std::span<const Token> tokens,
                                 int32_t group) const {
  const ChildKey key{parent, tokens};
  size_t longest = 0;
  // The further a sibling sorts from the key, the fewer tokens it shares with the key.
  const auto search = [&](auto at, auto end) {
    for (; at != end && common_prefix(*at, key) > longest; ++at) {
      if (blocks(*at)[group] != kNoHandle) longest = common_prefix(*at, key);
    }
  };
  const auto middle = ordered_children_.lower_bound(key);
  search(middle, ordered_children_.end());
  search(std::make_reverse_iterator(middle), ordered_children_.rend());
  return static_cast<int32_t>(longest);
}

NodeId RadixTree::first_cover(NodeId parent, std::span<const Token> tokens, int32_t group) const {
  const ChildKey key{parent, tokens};
  for (auto at = ordered_children_.lower_bound(key);
       at != ordered_children_.end() && common_prefix(*at, key) == tokens.size(); ++at) {
    if (blocks(*at)[group] != kNoHandle) return *at;
  }
  return kNoNode;
}

NodeId RadixTree::longest_start(NodeId parent, std::span<const Token> tokens) const {
  // Take the last sibling that sorts at or before the key. If the key does not start with it, the
  // answer is no longer than the tokens that the two share.
  for (ChildKey key{parent, tokens}; !key.tokens.empty();) {
    auto at = ordered_children_.upper_bound(key);
    if (at == ordered_children_.begin()) break;
    const NodeId node = *--at;
    key.tokens = key.tokens.first(common_prefix(node, key));
    if (std::ssize(key.tokens) == nodes_[node].token_count) return node;
  }
  return kNoNode;
}

}  // namespace kvproof::impl
