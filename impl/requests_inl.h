// A request's life in BasicCacheManager: create, resume, suspend, resize, fork and close.
#pragma once

#include <algorithm>
#include <utility>

#include "impl/cache_manager.h"
#include "impl/page_index_inl.h"
#include "kernels/formulas.h"

namespace kvproof::impl {

// Leaves the coded prompt in `coded_prompt_`, if it has items.
template <class Rules>
Result BasicCacheManager<Rules>::match(TokenSpan prompt, const Scope& scope, int32_t limit,
                                       BlockStore::Match& found) {
  if (limit < 0) return Result::broken_precondition("the limit is negative");
  if (std::ssize(prompt.tokens) > state_.config.max_model_len) {
    return Result::broken_precondition("the prompt is too long");
  }
  if (!prompt.items.empty()) store_.tree().codes().append(coded_prompt_, prompt);
  const std::span<const Token> coded = prompt.items.empty() ? prompt.tokens : coded_prompt_;
  found = store_.match(scope, coded.first(std::min<size_t>(coded.size(), limit)));
  return Result::hit(found.tokens);
}

template <class Rules>
Result BasicCacheManager<Rules>::probe(TokenSpan prompt, const Scope& scope, int32_t limit) {
  BlockStore::Match found;
  return operate([&] { return match(prompt, scope, limit, found); });
}

// Growing the array of requests may invalidate references to the others.
template <class Rules>
Request& BasicCacheManager<Rules>::open_row(RequestId id) {
  if (state_.free_rows.empty()) {
    const auto row = static_cast<int32_t>(state_.requests.size());
    state_.requests.push_back({.table_row = row});
    state_.free_rows.push_back(row);
  }
  const int32_t row = state_.rows[id.value] = state_.free_rows.back();
  state_.free_rows.pop_back();
  Request& request = state_.requests[row];
  request = {.id = id,
             .table_row = row,
             .claims = std::move(request.claims),
             .live = std::move(request.live),
             .retired = std::move(request.retired),
             .tail = std::move(request.tail)};
  // So that no decode step allocates, in a context of up to so many blocks.
  constexpr size_t kMostReservedClaims = size_t{1} << 16U;
  const Config& config = state_.config;
  const size_t ordinals = kernels::blocks_for(config.max_model_len, block_tokens_);
  request.claims.reserve(std::min(ordinals * groups_, kMostReservedClaims));
  request.tail.reserve(2 * static_cast<size_t>(block_tokens_ + config.draft_tokens));
  return request;
}

// The hit is the path to the request's cursor, and then `tail`.
template <class Rules>
void BasicCacheManager<Rules>::hold_hit(Request& request, std::span<const Token> tail) {
  RadixTree& tree = store_.tree();
  const int32_t last = kernels::last_ordinal(request.history_tokens, block_tokens_);
  request.claims.resize(static_cast<size_t>(last + 1) * groups_);
  request.tail.assign(tail.begin(), tail.end());
  tree.codes().hold(tail);
  NodeId node = request.cursor;
  for (int32_t ordinal = last; ordinal >= 0; --ordinal) {
    for (int32_t group = 0; group < groups_; ++group) {
      const Role role = store_.group(group).role;
      if (role == Role::kList ? !store_.is_stale(group, ordinal, request.history_tokens)
                              : role == Role::kState && ordinal == last) {
        const Handle block = store_.find_block(node, tail, group);
        store_.pool_of(group).hold(claim(request, {ordinal, group}).block = block, false);
      }
    }
    if (std::exchange(tail, {}).empty()) node = tree[node].parent;
  }
}

template <class Rules>
Result BasicCacheManager<Rules>::create(RequestId id, TokenSpan prompt, const Scope& scope,
                                        int32_t limit, int32_t priority) {
  return operate([&] {
    if (find(id) != nullptr) return Result::broken_precondition("the request exists");
    if (priority < 0 || priority > kMaxPriority) {
      return Result::broken_precondition("no such priority");
    }
    BlockStore::Match found;
    const Result result = match(prompt, scope, limit, found);
    if (!result.ok()) return result;
    if (const Result room = make_room(state_, needed_, 1); !room.ok()) return room;

    Request& request = open_row(id);
    request.priority = priority;
    request.committed_tokens = request.history_tokens = request.capacity_tokens = found.tokens;
    state_.list_as_suspended(request, true);
    request.cursor = store_.tree().open_cursor(scope);
    if (found.tokens > 0) store_.tree().move_cursor(request.cursor, found.node);
    const std::span<const Token> coded = prompt.items.empty() ? prompt.tokens : coded_prompt_;
    hold_hit(request,
             coded.first(found.tokens).last(kernels::tail_tokens(found.tokens, block_tokens_)));
    return result;
  });
}

template <class Rules>
void BasicCacheManager<Rules>::need_private_blocks(int32_t history_tokens) {
  need(Role::kList, kernels::tail_tokens(history_tokens, block_tokens_) == 0 ? 0 : 1);
  need(Role::kRing, 1);
  need(Role::kState, 1 + state_.config.draft_tokens);
}

// Brings the blocks to the device, and also makes room for the blocks in `needed_`. Unless this is
// refused, the request's blocks stay pinned.
template <class Rules>
Result BasicCacheManager<Rules>::bring_to_device(Request& request) {
  const auto for_each_hosted = [&](auto visit) {
    if (!has_host_tier_) return;
    request.for_each_block(groups_, [&](int32_t group, Handle block) {
      if (store_.pool_of(group)[block].tier == Tier::kHost) visit(group, block);
    });
  };
  for_each_hosted([&](int32_t group, Handle) { ++needed_[store_.group(group).pool]; });
  set_pins(request, true);
  const Result room = make_room(state_, needed_);
  if (room.ok()) {
    for_each_hosted([&](int32_t group, Handle block) { store_.onboard(group, block); });
  } else {
    set_pins(request, false);
  }
  return room;
}

// Gives the request its own open blocks, rings and states. Each is a copy of a block that it has
// hit, or of its parent's block.
template <class Rules>
void BasicCacheManager<Rules>::add_private_blocks(Request& request, const Request* parent) {
  const int32_t last = ordinal_count(request) - 1;
  for (int32_t group = 0; group < groups_; ++group) {
    const Role role = store_.group(group).role;
    BlockPool& pool = store_.pool_of(group);
    Handle& shared = snapshots_[group] = kNoHandle;
    if (role == Role::kList && kernels::tail_tokens(request.history_tokens, block_tokens_) != 0) {
      Handle& own = claim(request, {last, group}).block;
      shared = std::exchange(own, pool.allocate(group));
      store_.copy(group, shared, own);
    }
    if (role != Role::kRing && role != Role::kState) continue;
    if (last >= 0) shared = std::exchange(claim(request, {last, group}).block, kNoHandle);
    const size_t first = request.live.size();
    const int32_t drafts = role == Role::kState ? state_.config.draft_tokens : 0;
    for (int32_t draft = 0; draft <= drafts; ++draft) {
      request.live.push_back({group, draft, pool.allocate(group)});
    }
    const Handle source = parent != nullptr ? parent->live[first].block : shared;
    // A hit ends between entries, so a new ring needs no contents.
    if (source != kNoHandle || role == Role::kState) {
      store_.copy(group, source, request.live[first].block);
    }
  }
  // The sources are released only now. Otherwise one could be reused as the destination of another
  // copy.
  for (int32_t group = 0; group < groups_; ++group) {
    if (snapshots_[group] != kNoHandle) store_.pool_of(group).release(snapshots_[group], true);
  }
  request.has_resumed = true;
}

template <class Rules>
Result BasicCacheManager<Rules>::resume(RequestId id) {
  return operate_on(id, [&](Request& request) {
    if (request.active) return Result::broken_precondition("the request is active");
    if (!request.has_resumed) need_private_blocks(request.history_tokens);
    if (const Result room = bring_to_device(request); !room.ok()) return room;
    if (!request.has_resumed) add_private_blocks(request, nullptr);
    state_.list_as_suspended(request, false);
    activate(request);
    return Result{};
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::prefetch(RequestId id) {
  return operate_on(id, [&](Request& request) {
    if (request.active) return Result::broken_precondition("the request is active");
    if (const Result room = bring_to_device(request); !room.ok()) return room;
    set_pins(request, false);
    state_.list_as_suspended(request, true);
    return Result{};
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::resize(RequestId id, int32_t capacity_tokens) {
  return operate_on_active(id, [&](Request& request) {
    if (capacity_tokens < request.history_tokens + request.ahead_tokens) {
      return Result::broken_precondition("below the history");
    }
    if (capacity_tokens > state_.config.max_model_len) {
      return Result::broken_precondition("above max_model_len");
    }
    const int32_t first = ordinal_count(request);
    const int32_t end = kernels::blocks_for(capacity_tokens, block_tokens_);
    if (end < first) release_from(request, end);
    if (end > first) {
      need(Role::kList, end - first);
      if (const Result room = make_room(state_, needed_); !room.ok()) return room;
      request.claims.resize(static_cast<size_t>(end) * groups_);
      for (int32_t group = 0; group < groups_; ++group) {
        if (store_.group(group).role != Role::kList) continue;
        BlockPool& pool = store_.pool_of(group);
        for (Place place{first, group}; place.ordinal < end; ++place.ordinal) {
          claim(request, place).block = pool.allocate(group);
        }
        exchange_cells<true>(request, group, first, end);
      }
    }
    request.capacity_tokens = capacity_tokens;
    return Result{};
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::fork(RequestId id, RequestId child_id) {
  return operate_on_active(id, [&](Request& asker) {
    if (asker.unsettled_steps > 0) return Result::broken_precondition("its step has not settled");
    if (asker.draft_tokens > 0) return Result::broken_precondition("its drafts await accept");
    if (find(child_id) != nullptr) return Result::broken_precondition("the request exists");
    need_private_blocks(asker.history_tokens);
    if (const Result room = make_room(state_, needed_, 1); !room.ok()) return room;

    Request& child = open_row(child_id);
    const Request& parent = *find(id);
    child.priority = parent.priority;
    child.committed_tokens = parent.committed_tokens;
    child.history_tokens = child.capacity_tokens = parent.history_tokens;
    if (parent.committing()) child.cursor = store_.tree().copy_cursor(parent.cursor);
    child.tail.assign(parent.uncommitted().begin(), parent.uncommitted().end());
    store_.tree().codes().hold(child.tail);
    const size_t ordinals = kernels::blocks_for(parent.history_tokens, block_tokens_);
    for (const Claim& shared : std::span(parent.claims).first(ordinals * groups_)) {
      child.claims.push_back({shared.block});
    }
    child.pins = true;
    child.for_each_block(
        groups_, [&](int32_t group, Handle block) { store_.pool_of(group).hold(block, true); });
    add_private_blocks(child, &parent);
    activate(child);
    return Result{};
  });
}

// A step in flight still needs the request's blocks and its table row, so this may have to wait.
template <class Rules>
void BasicCacheManager<Rules>::leave(Request& request, Leave how) {
  request.leave = request.unsettled_steps > 0 ? how : Leave::kNo;
  if (request.leave != Leave::kNo) return;
  Row row{*this, request};
  leave_row(row, how == Leave::kClose);
}

template <class Rules>
void BasicCacheManager<Rules>::let_go_of_all(Request& request, bool closes) {
  state_.list_as_suspended(request, !closes);
  if (!closes) return set_pins(request, false);
  request.for_each_block(groups_, [&](int32_t group, Handle block) {
    store_.pool_of(group).release(block, request.pins);
  });
  request.claims.clear();
  request.live.clear();
  close_cursor(request);
  state_.free_rows.push_back(request.table_row);
  state_.rows.erase(request.id.value);
}

template <class Rules>
Result BasicCacheManager<Rules>::suspend(RequestId id) {
  return operate_on_active(id, [&](Request& request) {
    leave(request, Leave::kSuspend);
    return Result{};
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::close(RequestId id) {
  return operate([&] {
    if (Request* request = find(id)) leave(*request, Leave::kClose);
    return Result{};
  });
}

}  // namespace kvproof::impl
