// What a request leaves in the tree of BasicCacheManager: whole blocks, and snapshots.
#pragma once

#include <algorithm>
#include <utility>

#include "impl/cache_manager.h"
#include "kernels/formulas.h"

namespace kvproof::impl {

// The request's block has the same data and is on the device already, so it serves everyone.
template <class Rules>
void BasicCacheManager<Rules>::replace_hosted(Request& request, Place place, Handle hosted) {
  BlockPool& pool = store_.pool_of(place.group);
  const Handle own = claim(request, place).block;
  const int32_t priority = pool[hosted].priority;
  store_.unpublish(request.cursor, place.group);
  store_.publish(request.cursor, place.group, own, priority);
  for (auto row = state_.rows.begin(); pool[hosted].users > 0; ++row) {
    Request& holder = state_.requests[row->second];
    if (place.ordinal >= ordinal_count(holder) || claim(holder, place).block != hosted) continue;
    pool.hold(claim(holder, place).block = own, false);
    pool.release(hosted, false);
  }
}

// Moves the cursor down one block, and publishes the request's blocks there or rebases them.
template <class Rules>
void BasicCacheManager<Rules>::publish_block(Request& request, int32_t ordinal) {
  RadixTree& tree = store_.tree();
  const std::span<const Token> tokens = request.uncommitted().first(block_tokens_);
  tree.descend(request.cursor, tokens);
  tree.codes().release(tokens);
  request.tail_begin += block_tokens_;
  for (int32_t group = 0; group < groups_; ++group) {
    if (store_.group(group).role != Role::kList) continue;
    const Place place{ordinal, group};
    BlockPool& pool = store_.pool_of(group);
    Claim& own = claim(request, place);
    const Handle shared = tree.blocks(request.cursor)[group];
    if (shared == kNoHandle) {
      store_.publish(request.cursor, group, own.block, request.priority);
    } else if (pool[shared].tier == Tier::kHost) {
      replace_hosted(request, place, shared);
    } else if (shared != own.block) {  // A fork may have published this very block.
      if (own.cell != kNoBlock) relock(request, place, own.block, shared);
      pool.hold(shared, true);
      const Handle replaced = std::exchange(own.block, shared);
      if (own.cell != kNoBlock && request.unsettled_steps > 0) {
        request.retired.push_back({ordinal, group, replaced, request.unsettled_steps});
      } else {
        pool.release(replaced, true);
      }
    }
  }
}

// Publishes a copy of each state, and of each block that the history ends inside.
template <class Rules>
void BasicCacheManager<Rules>::take_snapshots(Request& request) {
  RadixTree& tree = store_.tree();
  const int32_t last = kernels::last_ordinal(request.history_tokens, block_tokens_);
  const auto tail =
      request.uncommitted().first(kernels::tail_tokens(request.history_tokens, block_tokens_));
  collected_.clear();
  for (int32_t group = 0; group < groups_; ++group) {
    const Role role = store_.group(group).role;
    if (role != Role::kState && (role != Role::kList || tail.empty())) continue;
    if (collected_.empty()) Rules::reattach(tree, request.cursor);
    collected_.push_back({last, group});
    // A snapshot that exists needs no new block. It must not be evicted to make room for the
    // others.
    const Handle existing = snapshots_[group] = store_.find_block(request.cursor, tail, group);
    if (existing == kNoHandle) {
      ++needed_[store_.group(group).pool];
    } else {
      store_.pool_of(group).hold(existing, true);
    }
  }
  if (collected_.empty()) return;
  const bool has_room = make_room(state_, needed_).ok();
  Rules::reattach(tree, request.cursor);
  for (const Place place : collected_) {
    Handle& snapshot = snapshots_[place.group];
    if (snapshot != kNoHandle || !has_room) continue;
    snapshot = store_.pool_of(place.group).allocate(place.group);
    const auto live = std::ranges::find(request.live, place.group, &LiveBlock::group);
    store_.copy(place.group, live != request.live.end() ? live->block : claim(request, place).block,
                snapshot);
    const NodeId node = tail.empty() ? request.cursor : tree.child(request.cursor, tail);
    store_.publish(node, place.group, snapshot, request.priority);
  }
  for (const Place place : collected_) {
    const Handle snapshot = snapshots_[place.group];
    if (snapshot != kNoHandle) store_.pool_of(place.group).release(snapshot, true);
  }
}

template <class Rules>
Result BasicCacheManager<Rules>::commit(RequestId id, int32_t length_tokens, bool final) {
  return operate_on_active(id, [&](Request& request) {
    if (!request.committing()) {
      return Result::broken_precondition("the request has stopped committing");
    }
    if (length_tokens < request.committed_tokens) {
      return Result::broken_precondition("below what is committed");
    }
    if (length_tokens > request.history_tokens) {
      return Result::broken_precondition("above the history");
    }
    const int32_t first = kernels::whole_blocks(request.committed_tokens, block_tokens_);
    const int32_t end = kernels::whole_blocks(length_tokens, block_tokens_);
    request.committed_tokens = length_tokens;
    if (first < end) {
      Rules::reattach(store_.tree(), request.cursor);
      for (int32_t ordinal = first; ordinal < end; ++ordinal) publish_block(request, ordinal);
      if (2 * request.tail_begin >= request.tail.size()) {
        const auto done = static_cast<std::ptrdiff_t>(std::exchange(request.tail_begin, 0));
        request.tail.erase(request.tail.begin(), request.tail.begin() + done);
      }
      collect_stale(request, first, end, 0);
      release_collected(request);
    }
    if (request.unsettled_steps == 0 && length_tokens > 0 &&
        length_tokens == request.history_tokens && store_.is_legal_hit(length_tokens)) {
      take_snapshots(request);
    }
    store_.prune_if_empty(request.cursor);
    if (final) stop(request, Stop::kFinalCommit);
    return Result{};
  });
}

template <class Rules>
void BasicCacheManager<Rules>::close_cursor(Request& request) {
  if (request.committing()) store_.tree().close_cursor(std::exchange(request.cursor, kNoNode));
  store_.tree().codes().release(request.uncommitted());
  request.tail.clear();
  request.tail_begin = 0;
}

template <class Rules>
void BasicCacheManager<Rules>::stop(Request& request, Stop how) {
  if (request.committing() && Rules::releases_stale_blocks(how)) {
    collect_stale(request, kernels::whole_blocks(request.committed_tokens, block_tokens_),
                  kMaxModelLen, 0);
    release_collected(request);
  }
  close_cursor(request);
}

template <class Rules>
Result BasicCacheManager<Rules>::stop_committing(RequestId id) {
  return operate_on(id, [&](Request& request) {
    stop(request, Stop::kStopCommitting);
    return Result{};
  });
}

}  // namespace kvproof::impl
