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
      ordered_children_(Order{this}) {
  int64_t blocks = config.max_requests;
  for (const PoolConfig& pool : config.pools) {
    for (const Tier tier : kTiers) blocks += pool.blocks_in(tier);
  }
  // A good hash would hide a wrong comparison of keys. So `deep_checks` cuts the hash to one bit,
  // if the tree is small enough to afford the collisions.
  constexpr int64_t kMostCollidingBlocks = 256;
  if (config.deep_checks && blocks <= kMostCollidingBlocks) hash_mask_ = 1;
  constexpr int64_t kMostReservedTokens = int64_t{1} << 28U;
  const auto count = std::min<size_t>({static_cast<size_t>(blocks), kMostReservedBlocks,
                                       kMostReservedTokens / (block_tokens_ + groups_)});
  nodes_.reserve(count);
  dead_.reserve(count);
  tokens_.reserve(count * block_tokens_);
  blocks_.reserve(count * groups_);
  children_.reserve(2 * static_cast<size_t>(config.max_requests));
}

bool RadixTree::Equal::operator()(NodeId id, const ChildKey& key) const {
  return (*tree)[id].parent == key.parent && std::ranges::equal(tree->tokens(id), key.tokens);
}

size_t RadixTree::Hash::operator()(const ChildKey& key) const {
  return absl::HashOf(key.parent, absl::MakeConstSpan(key.tokens.data(), key.tokens.size())) &
         tree->hash_mask_;
}

NodeId RadixTree::find_root(const Scope& scope) const {
  const auto found = roots_.find(ScopeKey{scope.salt, scope.adapter});
  return found == roots_.end() ? kNoNode : found->second;
}

NodeId RadixTree::find_child(NodeId parent, std::span<const Token> tokens) const {
  const NodeId first = nodes_[parent].first_child;
  if (first == kNoNode) return kNoNode;
  if (nodes_[first].next_sibling == kNoNode) {
    return std::ranges::equal(this->tokens(first), tokens) ? first : kNoNode;
  }
  const auto found = children_.find(ChildKey{parent, tokens});
  return found == children_.end() ? kNoNode : *found;
}

NodeId RadixTree::child(NodeId parent, std::span<const Token> tokens) {
  const NodeId found = nodes_[parent].first_child == kNoNode ? kNoNode : find_child(parent, tokens);
  return found != kNoNode ? found : make_child(ChildKey{parent, tokens});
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
  if (has_siblings(id) || keeps_order_ || events_ != nullptr) unlist(id);
  (node.previous_sibling == kNoNode ? nodes_[node.parent].first_child
                                    : nodes_[node.previous_sibling].next_sibling) =
      node.next_sibling;
  if (node.next_sibling != kNoNode) {
    nodes_[node.next_sibling].previous_sibling = node.previous_sibling;
  }
  node.attached = false;
  if (node.references == 0) collect(id);
}

inline NodeId RadixTree::make_node() {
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

inline NodeId RadixTree::make_child(const ChildKey& key) {
  const NodeId id = make_node();
  Node& node = nodes_[id];
  Node& parent = nodes_[key.parent];
  node.parent = key.parent;
  node.ordinal = parent.ordinal + 1;
  node.token_count = static_cast<int32_t>(key.tokens.size());
  ++parent.references;
  std::ranges::copy(key.tokens, &tokens_[id * block_tokens_]);
  codes_.hold(key.tokens);
  node.next_sibling = std::exchange(parent.first_child, id);
  if (node.next_sibling != kNoNode) nodes_[node.next_sibling].previous_sibling = id;
  if (has_siblings(id) || keeps_order_ || events_ != nullptr) list(id);
  return id;
}

// The other child of a parent with just two, or none.
NodeId RadixTree::only_sibling(NodeId id) const {
  const NodeId first = nodes_[nodes_[id].parent].first_child;
  const NodeId second = nodes_[first].next_sibling;
  if (second == kNoNode || nodes_[second].next_sibling != kNoNode) return kNoNode;
  return id == first ? second : first;
}

[[gnu::noinline]] void RadixTree::unlist(NodeId id) {
  if (has_siblings(id)) children_.erase(id);
  if (only_sibling(id) != kNoNode) children_.erase(only_sibling(id));
  if (keeps_order_) ordered_children_.erase(id);
  if (events_ != nullptr) events_->push_back({KvEvent::Kind::kRemoved, id});
}

[[gnu::noinline]] void RadixTree::list(NodeId id) {
  if (has_siblings(id)) children_.insert(id);
  if (only_sibling(id) != kNoNode) children_.insert(only_sibling(id));
  if (keeps_order_) ordered_children_.insert(id);
  if (events_ == nullptr) return;
  const NodeId parent = nodes_[id].parent;
  KvEvent& event = events_->emplace_back(KvEvent{.node = id, .tokens = codes_.decode(tokens(id))});
  if (is_root(parent)) {
    event.scope = scopes_.at(parent);
  } else {
    event.parent = parent;
  }
}

[[gnu::noinline]] void RadixTree::free_root(NodeId id) {
  const Scope scope = scopes_.extract(id).mapped();
  roots_.erase(ScopeKey{scope.salt, scope.adapter});
  nodes_[id].attached = false;
  dead_.push_back(id);
}

void RadixTree::collect(NodeId id) {
  do {
    if (is_root(id)) return free_root(id);
    if (nodes_[id].attached) return;
    codes_.release(tokens(id));
    dead_.push_back(id);
    id = nodes_[id].parent;
  } while (--nodes_[id].references == 0);
}

}  // namespace kvproof::impl
