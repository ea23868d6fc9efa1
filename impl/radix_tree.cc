#include "impl/radix_tree.h"

#include <absl/hash/hash.h>
#include <absl/types/span.h>

#include <algorithm>

namespace kvproof::impl {

RadixTree::RadixTree(int32_t block_tokens, int32_t groups)
    : block_tokens_(block_tokens), groups_(groups), children_(0, Hash{this}, Equal{this}) {}

bool RadixTree::Equal::operator()(NodeId id, const ChildKey& key) const {
  return (*tree)[id].parent == key.parent && std::ranges::equal(tree->tokens(id), key.tokens);
}

RadixTree::ChildKey RadixTree::key_of(NodeId parent, std::span<const Token> tokens) {
  return {parent, tokens, absl::HashOf(parent, absl::MakeConstSpan(tokens.data(), tokens.size()))};
}

NodeId RadixTree::find_root(const Scope& scope) const {
  const auto found = roots_.find(ScopeKey{scope.salt, scope.adapter});
  return found == roots_.end() ? kNoNode : found->second;
}

NodeId RadixTree::find_child(NodeId parent, std::span<const Token> tokens) const {
  // Most nodes have one child or none, and need no hash.
  const NodeId first = nodes_[parent].first_child;
  if (first == kNoNode) return kNoNode;
  if (nodes_[first].next_sibling == kNoNode) {
    return std::ranges::equal(this->tokens(first), tokens) ? first : kNoNode;
  }
  const auto found = children_.find(key_of(parent, tokens));
  return found == children_.end() ? kNoNode : *found;
}

NodeId RadixTree::open_cursor(const Scope& scope) {
  const auto [root, is_new] = roots_.try_emplace(ScopeKey{scope.salt, scope.adapter});
  if (is_new) {
    root->second = make_node();
    scopes_[root->second] = scope;
  }
  ++nodes_[root->second].references;
  return root->second;
}

void RadixTree::move_cursor(NodeId& cursor, NodeId to) {
  ++nodes_[to].references;
  unreference(std::exchange(cursor, to));
}

void RadixTree::descend(NodeId& cursor, std::span<const Token> tokens) {
  const NodeId child = find_child(cursor, tokens);
  move_cursor(cursor, child != kNoNode ? child : make_child(key_of(cursor, tokens)));
}

void RadixTree::reattach(NodeId& cursor) {
  if (nodes_[cursor].attached) return;
  // Copied, because making nodes moves the array that holds them.
  NodeId ancestor = cursor;
  while (!nodes_[ancestor].attached) ancestor = nodes_[ancestor].parent;
  std::vector<Token> path((nodes_[cursor].ordinal - nodes_[ancestor].ordinal) * block_tokens_);
  auto end = path.end();
  for (NodeId id = cursor; id != ancestor; id = nodes_[id].parent) {
    end = std::ranges::copy_backward(tokens(id), end).out;
  }
  move_cursor(cursor, ancestor);
  for (size_t first = 0; first < path.size(); first += block_tokens_) {
    descend(cursor, std::span(path).subspan(first, block_tokens_));
  }
}

void RadixTree::detach(NodeId id) {
  Node& node = nodes_[id];
  children_.erase(id);
  (node.previous_sibling == kNoNode ? nodes_[node.parent].first_child
                                    : nodes_[node.previous_sibling].next_sibling) =
      node.next_sibling;
  if (node.next_sibling != kNoNode) {
    nodes_[node.next_sibling].previous_sibling = node.previous_sibling;
  }
  node.attached = false;
  ++node.references;
  unreference(id);
}

NodeId RadixTree::make_node() {
  if (dead_.empty()) {
    dead_.push_back(id_count());
    nodes_.emplace_back();
    tokens_.resize(tokens_.size() + block_tokens_);
    blocks_.resize(blocks_.size() + groups_, kNoBlock);
  }
  const NodeId id = dead_.back();
  dead_.pop_back();
  nodes_[id] = {.attached = true};
  return id;
}

NodeId RadixTree::make_child(const ChildKey& key) {
  const NodeId id = make_node();
  Node& node = nodes_[id];
  Node& parent = nodes_[key.parent];
  node.hash = key.hash;
  node.parent = key.parent;
  node.ordinal = parent.ordinal + 1;
  node.next_sibling = std::exchange(parent.first_child, id);
  if (node.next_sibling != kNoNode) nodes_[node.next_sibling].previous_sibling = id;
  ++parent.references;
  std::ranges::copy(key.tokens, &tokens_[id * block_tokens_]);
  children_.insert(id);
  return id;
}

void RadixTree::unreference(NodeId id) {
  while (--nodes_[id].references == 0) {
    Node& node = nodes_[id];
    if (is_root(id)) {
      const Scope scope = scopes_.extract(id).mapped();
      roots_.erase(ScopeKey{scope.salt, scope.adapter});
      node.attached = false;
      dead_.push_back(id);
      return;
    }
    if (node.attached) return;
    dead_.push_back(id);
    id = node.parent;
  }
}

}  // namespace kvproof::impl
