// The nodes of the radix tree, in flat arrays, with one hash set from (parent, tokens) to child.
// Most nodes are an only child, and an only child is not entered in the set.
//
// An attached node can be matched. An orphan has been pruned, but is kept for its tokens because a
// request's path runs through it. A node lives while it is attached, or while a child or a request
// refers to it. Roots are never pruned; they go with their last reference.
//
// With partial reuse, a node may have fewer tokens than a block, and then has no children.
#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "impl/block_pool.h"
#include "impl/item_codes.h"
#include "kvproof/commands.h"
#include "kvproof/tokens.h"

namespace kvproof::impl {

class RadixTree {
 public:
  struct Node {
    NodeId parent = kNoNode;  // None for a root.
    int32_t references = 0;
    int32_t ordinal = -1;
    int32_t token_count = 0;
    // Of attached children only.
    NodeId first_child = kNoNode;
    NodeId previous_sibling = kNoNode;
    NodeId next_sibling = kNoNode;
    bool attached = false;
  };

  // Appends to `events` if the config asks for them.
  RadixTree(const Config& config, std::vector<KvEvent>& events);
  // The sets point back at the tree.
  RadixTree(const RadixTree&) = delete;
  RadixTree& operator=(const RadixTree&) = delete;

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  bool is_root(NodeId id) const { return nodes_[id].parent == kNoNode; }
  std::span<const Token> tokens(NodeId id) const {
    return std::span(tokens_).subspan(static_cast<size_t>(id) * block_tokens_,
                                      nodes_[id].token_count);
  }
  ItemCodes& codes() { return codes_; }
  const ItemCodes& codes() const { return codes_; }
  // By group.
  std::span<Handle> blocks(NodeId id) {
    return std::span(blocks_).subspan(static_cast<size_t>(id) * groups_, groups_);
  }
  std::span<const Handle> blocks(NodeId id) const {
    return std::span(blocks_).subspan(static_cast<size_t>(id) * groups_, groups_);
  }

  NodeId find_root(const Scope& scope) const;
  NodeId find_child(NodeId parent, std::span<const Token> tokens) const;

  // The same, but makes it if need be.
  NodeId child(NodeId parent, std::span<const Token> tokens);

  // These three need partial reuse. The first two look among the children that have a block for the
  // group. One returns the most leading tokens that such a child shares with `tokens`. The other
  // returns the first such child that starts with all of `tokens`.
  int32_t longest_cover(NodeId parent, std::span<const Token> tokens, int32_t group) const;
  NodeId first_cover(NodeId parent, std::span<const Token> tokens, int32_t group) const;
  // The longest child that the tokens start with.
  NodeId longest_start(NodeId parent, std::span<const Token> tokens) const;

  // A cursor is a reference that a request moves along its path.
  NodeId open_cursor(const Scope& scope);
  NodeId copy_cursor(NodeId cursor);
  void move_cursor(NodeId& cursor, NodeId to) {
    ++nodes_[to].references;
    unreference(std::exchange(cursor, to));
  }
  void close_cursor(NodeId cursor) { unreference(cursor); }
  void descend(NodeId& cursor, std::span<const Token> tokens) {
    move_cursor(cursor, child(cursor, tokens));
  }
  // Moves from an orphan to the attached node with the same prefix, remaking what is missing.
  void reattach(NodeId& cursor);

  // The node must be no root, and have no attached children and no blocks.
  void detach(NodeId id);

  // Every node, dead ones too, has an id below this.
  int32_t id_count() const { return static_cast<int32_t>(nodes_.size()); }
  int32_t dead_count() const { return static_cast<int32_t>(dead_.size()); }
  const absl::flat_hash_map<NodeId, Scope>& roots() const { return scopes_; }

 private:
  struct ChildKey {
    NodeId parent;
    std::span<const Token> tokens;
  };
  struct Hash {
    using is_transparent = void;
    const RadixTree* tree;
    size_t operator()(NodeId id) const { return (*this)(tree->as_key(id)); }
    size_t operator()(const ChildKey& key) const;
  };
  struct Equal {
    using is_transparent = void;
    const RadixTree* tree;
    bool operator()(NodeId a, NodeId b) const { return a == b; }
    bool operator()(NodeId id, const ChildKey& key) const;
  };
  // By parent, and then as in a dictionary.
  struct Order {
    using is_transparent = void;
    const RadixTree* tree;
    template <class A, class B>
    bool operator()(const A& a, const B& b) const {
      return tree->precedes(tree->as_key(a), tree->as_key(b));
    }
  };
  using ScopeKey = std::pair<std::optional<uint64_t>, std::optional<uint64_t>>;

  static ChildKey as_key(const ChildKey& key) { return key; }
  ChildKey as_key(NodeId id) const { return {nodes_[id].parent, tokens(id)}; }
  bool precedes(const ChildKey& a, const ChildKey& b) const;
  // How many of the key's tokens the node starts with; none under another parent.
  size_t common_prefix(NodeId id, const ChildKey& key) const;
  bool has_siblings(NodeId id) const {
    return nodes_[id].previous_sibling != kNoNode || nodes_[id].next_sibling != kNoNode;
  }
  NodeId only_sibling(NodeId id) const;
  // These update the sets and emit the events. Most nodes need neither, so they are not inlined.
  void list(NodeId id);
  void unlist(NodeId id);
  void free_root(NodeId id);
  NodeId make_node();
  NodeId make_child(const ChildKey& key);
  void unreference(NodeId id) {
    if (--nodes_[id].references == 0) collect(id);
  }
  // Frees a node without references unless it is attached, and then its parent likewise.
  void collect(NodeId id);

  size_t block_tokens_;
  size_t groups_;
  bool keeps_order_;
  size_t hash_mask_ = ~size_t{0};
  std::vector<KvEvent>* events_;  // Null if nobody listens.
  ItemCodes codes_;
  std::vector<Node> nodes_;
  std::vector<Token> tokens_;
  std::vector<Handle> blocks_;
  std::vector<NodeId> dead_;
  absl::flat_hash_set<NodeId, Hash, Equal> children_;
  absl::btree_set<NodeId, Order> ordered_children_;
  absl::flat_hash_map<ScopeKey, NodeId> roots_;
  absl::flat_hash_map<NodeId, Scope> scopes_;
};

}  // namespace kvproof::impl
