#include "impl/radix_tree.h"

#include <absl/hash/hash.h>
#include <absl/types/span.h>

#include <algorithm>

namespace kvproof::impl {

RadixTree::RadixTree(const Config& config, std::vector<KvEvent>& events)
    : block_tokens_(config.block_tokens),
      groups_(config.group_count()),
      keeps_order_(config.partial_reuse),
      events_(config.kv_events ? &events : nullptr),
      children_(0, Hash{this}, Equal{this}),
      ordered_children_(Order{this}) {}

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

NodeId RadixTree::child(NodeId parent, std::span<const Token> tokens) {
  const NodeId found = find_child(parent, tokens);
  return found != kNoNode ? found : make_child(key_of(parent, tokens));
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

NodeId RadixTree::copy_cursor(NodeId cursor) {
  ++nodes_[cursor].references;
  return cursor;
}

void RadixTree::move_cursor(NodeId& cursor, NodeId to) {
  ++nodes_[to].references;
  unreference(std::exchange(cursor, to));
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
  codes_.hold(path);
  move_cursor(cursor, ancestor);
  for (size_t first = 0; first < path.size(); first += block_tokens_) {
    descend(cursor, std::span(path).subspan(first, block_tokens_));
  }
  codes_.release(path);
}

void RadixTree::detach(NodeId id) {
  Node& node = nodes_[id];
  children_.erase(id);
  if (keeps_order_) ordered_children_.erase(id);
  if (events_ != nullptr) events_->push_back({KvEvent::Kind::kRemoved, id});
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
    blocks_.resize(blocks_.size() + groups_, kNoHandle);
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
  node.token_count = static_cast<int32_t>(key.tokens.size());
  node.next_sibling = std::exchange(parent.first_child, id);
  if (node.next_sibling != kNoNode) nodes_[node.next_sibling].previous_sibling = id;
  ++parent.references;
  std::ranges::copy(key.tokens, &tokens_[id * block_tokens_]);
  codes_.hold(key.tokens);
  children_.insert(id);
  if (keeps_order_) ordered_children_.insert(id);
  if (events_ != nullptr) {
    KvEvent& event =
        events_->emplace_back(KvEvent{.node = id, .tokens = codes_.decode(key.tokens)});
    if (is_root(key.parent)) {
      event.scope = scopes_.at(key.parent);
    } else {
      event.parent = key.parent;
    }
  }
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
    codes_.release(tokens(id));
    dead_.push_back(id);
    id = node.parent;
  }
}

}  // namespace kvproof::impl
