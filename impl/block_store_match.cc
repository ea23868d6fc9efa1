// Finds a hit in one walk down the tree.
#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "impl/block_store.h"
#include "kernels/formulas.h"

namespace kvproof::impl {

using Role = Retention::Role;

// For each window, `gap_ends` has the ordinal after its last missing block.
bool BlockStore::has_passed_gaps(std::span<const int32_t> gap_ends, int32_t tokens) const {
  for (int32_t group = 0; group < group_count(); ++group) {
    if (gap_ends[group] > 0 && gap_ends[group] > stale_end(group, tokens)) return false;
  }
  return true;
}

BlockStore::Match BlockStore::match(const Scope& scope, std::span<const Token> prompt) const {
  Match best;
  absl::InlinedVector<int32_t, 8> gap_ends(groups_.size(), 0);
  NodeId node = tree_.find_root(scope);
  for (int32_t done = 0; node != kNoNode; done += block_tokens_) {
    const std::span<const Token> next = prompt.subspan(done);
    const NodeId child = std::ssize(next) < block_tokens_
                             ? kNoNode
                             : tree_.find_child(node, next.first(block_tokens_));
    const auto lacks = [&](int32_t group) {
      return child == kNoNode || tree_.blocks(child)[group] == kNoHandle;
    };
    bool is_complete = child != kNoNode && has_passed_gaps(gap_ends, done + block_tokens_);
    for (int32_t group = 0; group < group_count() && is_complete; ++group) {
      const Role role = groups_[group].role;
      is_complete =
          (role != Role::kList && role != Role::kState) || !lacks(group) ||
          is_stale(group, kernels::whole_blocks(done, block_tokens_), done + block_tokens_);
    }
    // Only the end of a chunk makes the last block stale. It stays so, and thus leaves no gap.
    if (is_complete) {
      best = {child, done + block_tokens_};
    } else if (const int32_t tail = match_tail(node, done, next, gap_ends)) {
      best = {node, done + tail};
    }
    for (int32_t group = 0; group < group_count() && !is_complete; ++group) {
      if (groups_[group].role != Role::kList || !lacks(group)) continue;
      if (kernels::whole_blocks(done, block_tokens_) < groups_[group].sink_blocks) return best;
      gap_ends[group] = kernels::whole_blocks(done, block_tokens_) + 1;
    }
    node = child;
  }
  return best;
}

int32_t BlockStore::match_tail(NodeId node, int32_t node_tokens, std::span<const Token> tokens,
                               std::span<const int32_t> gap_ends) const {
  if (hit_step_tokens_ == block_tokens_) return 0;
  auto length = static_cast<int32_t>(std::min<size_t>(tokens.size(), block_tokens_ - 1));
  bool has_states = false;
  for (int32_t group = 0; group < group_count(); ++group) {
    has_states |= groups_[group].role == Role::kState;
    if (groups_[group].role != Role::kList) continue;
    length = tree_.longest_cover(node, tokens.first(length), group);
  }
  length -= kernels::tail_tokens(length, hit_step_tokens_);
  // Snapshots are at nodes of exactly their length, which is always a legal one.
  while (has_states && length > 0) {
    const NodeId start = tree_.longest_start(node, tokens.first(length));
    if (start == kNoNode) return 0;
    length = tree_[start].token_count;
    bool has_all = true;
    for (int32_t group = 0; group < group_count(); ++group) {
      has_all &= groups_[group].role != Role::kState || tree_.blocks(start)[group] != kNoHandle;
    }
    if (has_all) break;
    --length;
  }
  return has_passed_gaps(gap_ends, node_tokens + length) ? length : 0;
}

Handle BlockStore::find_block(NodeId node, std::span<const Token> tail, int32_t group) const {
  if (!tail.empty()) {
    node = groups_[group].role == Role::kList ? tree_.first_cover(node, tail, group)
                                              : tree_.find_child(node, tail);
  }
  return node == kNoNode ? kNoHandle : tree_.blocks(node)[group];
}

}  // namespace kvproof::impl
