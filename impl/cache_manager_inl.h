// The operations of BasicCacheManager. Include this to instantiate it with other rules.
#pragma once

#include <algorithm>
#include <utility>

#include "impl/cache_manager.h"
#include "impl/page_index_inl.h"
#include "kernels/formulas.h"

namespace kvproof::impl {

template <class Rules>
BasicCacheManager<Rules>::BasicCacheManager(const Config& config)
    : state_(config, &Rules::may_prune),
      block_tokens_(config.block_tokens),
      groups_(config.group_count()),
      needed_(config.pools.size()) {}

template <class Rules>
template <class Body>
Result BasicCacheManager<Rules>::operate(Body body) {
  commands_.batch.clear();
  commands_.table_updates.clear();
  commands_.state_copies.clear();
  if (failed_check_.empty()) {
    const Result result = body();
    if (state_.config.deep_checks && failed_check_.empty()) failed_check_ = audit(state_);
    if (failed_check_.empty()) return result;
    commands_ = {};
  }
  return {Outcome::kFailedCheck, 0, failed_check_};
}

template <class Rules>
template <class Body>
Result BasicCacheManager<Rules>::operate_on(RequestId id, Body body) {
  return operate([&] {
    Request* request = find(id);
    if (request == nullptr) return Result::broken_precondition("no such request");
    if (request->scheduled) return Result::broken_precondition("its step has not settled");
    return body(*request);
  });
}

template <class Rules>
Request* BasicCacheManager<Rules>::find(RequestId id) {
  const auto found = state_.rows.find(id.value);
  return found == state_.rows.end() ? nullptr : &state_.requests[found->second];
}

template <class Rules>
void BasicCacheManager<Rules>::need(Role role, int64_t blocks_per_group) {
  for (int32_t group = 0; group < groups_; ++group) {
    if (store_.group(group).role == role) needed_[store_.group(group).pool] += blocks_per_group;
  }
}

template <class Rules>
Result BasicCacheManager<Rules>::match(std::span<const Token> prompt, const Scope& scope,
                                       int32_t limit, BlockStore::Match& found) const {
  if (limit < 0) return Result::broken_precondition("the limit is negative");
  if (std::ssize(prompt) > state_.config.max_model_len) {
    return Result::broken_precondition("the prompt is too long");
  }
  found = store_.match(scope, prompt.first(std::min<size_t>(prompt.size(), limit)));
  return Result::hit(found.blocks * block_tokens_);
}

template <class Rules>
Result BasicCacheManager<Rules>::probe(std::span<const Token> prompt, const Scope& scope,
                                       int32_t limit) {
  BlockStore::Match found;
  return operate([&] { return match(prompt, scope, limit, found); });
}

template <class Rules>
Request& BasicCacheManager<Rules>::open_row(RequestId id) {
  if (state_.free_rows.empty()) {
    const auto row = static_cast<int32_t>(state_.requests.size());
    state_.requests.push_back({.table_row = row, .live = std::vector(groups_, kNoBlock)});
    state_.free_rows.push_back(row);
  }
  const int32_t row = state_.rows[id.value] = state_.free_rows.back();
  state_.free_rows.pop_back();
  return state_.requests[row];
}

template <class Rules>
Result BasicCacheManager<Rules>::create(RequestId id, std::span<const Token> prompt,
                                        const Scope& scope, int32_t limit, int32_t priority) {
  return operate([&] {
    if (find(id) != nullptr) return Result::broken_precondition("the request exists");
    if (priority < 0 || priority > kMaxPriority) {
      return Result::broken_precondition("no such priority");
    }
    BlockStore::Match found;
    const Result result = match(prompt, scope, limit, found);
    if (!result.ok()) return result;
    if (std::ssize(state_.rows) >= state_.config.max_requests) {
      return Result::out_of_memory("every table row is taken");
    }

    RadixTree& tree = store_.tree();
    Request& request = open_row(id);
    request.priority = priority;
    request.committed_tokens = request.history_tokens = request.capacity_tokens = result.hit_tokens;
    request.cursor = tree.open_cursor(scope);
    if (found.blocks > 0) tree.move_cursor(request.cursor, found.node);
    request.claims.resize(static_cast<size_t>(found.blocks) * groups_);
    for (NodeId node = request.cursor; !tree.is_root(node); node = tree[node].parent) {
      for (int32_t group = 0; group < groups_; ++group) {
        const Role role = store_.group(group).role;
        const int32_t ordinal = tree[node].ordinal;
        if (role == Role::kList ? !store_.is_stale(group, ordinal, result.hit_tokens)
                                : role == Role::kState && node == found.node) {
          const BlockId block = claim(request, {ordinal, group}).block = tree.blocks(node)[group];
          store_.pool_of(group).hold(block);
        }
      }
    }
    return result;
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::resume(RequestId id) {
  return operate_on(id, [&](Request& request) {
    if (request.active) return Result::broken_precondition("the request is active");
    const bool has_live = std::ranges::count(request.live, kNoBlock) < groups_;
    std::ranges::fill(needed_, 0);
    need(Role::kRing, has_live ? 0 : 1);
    need(Role::kState, has_live ? 0 : 1);
    if (!store_.has_room(needed_)) return Result::out_of_memory("no room for a state or a ring");
    store_.make_room(needed_);

    const int32_t ordinals = ordinal_count(request);
    collected_.clear();
    for (int32_t group = 0; group < groups_; ++group) {
      const Role role = store_.group(group).role;
      if (role == Role::kRider) continue;
      if (role == Role::kList) {
        for (int32_t ordinal = 0; ordinal < ordinals; ++ordinal) {
          if (store_.is_stale(group, ordinal, request.history_tokens)) continue;
          lock(request, {ordinal, group}, claim(request, {ordinal, group}).block);
        }
        continue;
      }
      if (!has_live) request.live[group] = store_.pool_of(group).allocate();
      if (!has_live && role == Role::kState) {
        const Place last{ordinals - 1, group};
        const BlockId snapshot = ordinals > 0 ? claim(request, last).block : kNoBlock;
        commands_.state_copies.push_back({group, snapshot, request.live[group]});
        if (ordinals > 0) collected_.push_back(last);
      }
      lock(request, {kBadBlockOrdinal.value, group}, request.live[group]);
    }
    // Only now, so that no snapshot is both the source of one copy and the destination of another.
    release_collected(request);
    request.active = true;
    return Result{};
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::suspend(RequestId id) {
  return operate_on(id, [&](Request& request) {
    if (!request.active) return Result::broken_precondition("the request is suspended");
    unlock_all(request);
    return Result{};
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::resize(RequestId id, int32_t capacity_tokens) {
  return operate_on(id, [&](Request& request) {
    if (!request.active) return Result::broken_precondition("the request is suspended");
    if (capacity_tokens < request.history_tokens) {
      return Result::broken_precondition("below the history");
    }
    if (capacity_tokens > state_.config.max_model_len) {
      return Result::broken_precondition("above max_model_len");
    }
    const int32_t first = ordinal_count(request);
    const int32_t end = kernels::ceil_div(capacity_tokens, block_tokens_);
    if (end < first) release_from(request, end);
    if (end > first) {
      std::ranges::fill(needed_, 0);
      need(Role::kList, end - first);
      if (!store_.has_room(needed_)) return Result::out_of_memory("no room for the new blocks");
      store_.make_room(needed_);
      request.claims.resize(static_cast<size_t>(end) * groups_);
      for (int32_t group = 0; group < groups_; ++group) {
        if (store_.group(group).role != Role::kList) continue;
        for (Place place{first, group}; place.ordinal < end; ++place.ordinal) {
          lock(request, place, claim(request, place).block = store_.pool_of(group).allocate());
        }
      }
    }
    request.capacity_tokens = capacity_tokens;
    return Result{};
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::plan_batch(std::span<const ScheduledRow> rows) {
  if (has_unsettled_step_) return Result::broken_precondition("the last step has not settled");
  std::vector<BatchRow>& batch = commands_.batch;
  const auto refuse = [&](std::string_view why) {
    for (const BatchRow& row : batch) {
      if (row.table_row != kPaddingRow) state_.requests[row.table_row].scheduled = false;
    }
    batch.clear();
    return Result::broken_precondition(why);
  };
  for (const ScheduledRow& row : rows) {
    const auto count = static_cast<int32_t>(row.tokens.size());
    if (!row.request) {
      batch.push_back({.token_count = count});
      continue;
    }
    Request* request = find(*row.request);
    if (request == nullptr) return refuse("no such request");
    if (request->scheduled) return refuse("a request has two rows");
    if (!request->active) return refuse("the request is suspended");
    if (std::ssize(row.tokens) > request->capacity_tokens - request->history_tokens) {
      return refuse("the tokens exceed the capacity");
    }
    request->scheduled = true;
    batch.push_back({request->table_row, Position{request->history_tokens}, count});
  }
  for (size_t index = 0; index < rows.size(); ++index) {
    if (!rows[index].request) continue;
    Request& request = state_.requests[batch[index].table_row];
    if (!request.committing()) continue;
    request.tail.insert(request.tail.end(), rows[index].tokens.begin(), rows[index].tokens.end());
  }
  unsettled_rows_ = batch;
  has_unsettled_step_ = true;
  return {};
}

template <class Rules>
void BasicCacheManager<Rules>::settle_batch() {
  for (const BatchRow& row : unsettled_rows_) {
    if (row.table_row == kPaddingRow) continue;
    Request& request = state_.requests[row.table_row];
    request.scheduled = false;
    request.history_tokens += row.token_count;
    collect_stale(request, 0, kMaxModelLen, row.first_position.value);
    for (const Place place : collected_) unlock(request, place, claim(request, place).block);
    if (request.committing()) {
      std::erase_if(collected_, [&](Place place) {
        return place.ordinal >= request.committed_tokens / block_tokens_;
      });
    }
    release_collected(request);
  }
  has_unsettled_step_ = false;
}

template <class Rules>
Result BasicCacheManager<Rules>::schedule(std::span<const ScheduledRow> rows) {
  return operate([&] { return plan_batch(rows); });
}

template <class Rules>
Result BasicCacheManager<Rules>::settle() {
  return operate([&] {
    if (!has_unsettled_step_) return Result::broken_precondition("no step is scheduled");
    settle_batch();
    return Result{};
  });
}

template <class Rules>
Result BasicCacheManager<Rules>::step(std::span<const ScheduledRow> rows) {
  return operate([&] {
    const Result result = plan_batch(rows);
    if (result.ok()) settle_batch();
    return result;
  });
}

// Moves the cursor down one block, and publishes the request's blocks there or rebases them.
template <class Rules>
void BasicCacheManager<Rules>::publish_block(Request& request, int32_t ordinal) {
  RadixTree& tree = store_.tree();
  tree.descend(request.cursor, std::span(request.tail).subspan(request.tail_begin, block_tokens_));
  request.tail_begin += block_tokens_;
  for (int32_t group = 0; group < groups_; ++group) {
    if (store_.group(group).role != Role::kList) continue;
    const Place place{ordinal, group};
    Claim& own = claim(request, place);
    const BlockId shared = tree.blocks(request.cursor)[group];
    if (shared == kNoBlock) {
      store_.publish(request.cursor, group, own.block, request.priority);
      continue;
    }
    if (own.cell != kNoBlock) {
      // The lock moves in one update, since an operation may name a cell only once.
      unlock(request, place, own.block);
      commands_.table_updates.resize(commands_.table_updates.size() -
                                     store_.group(group).tables.size());
      lock(request, place, shared);
    }
    store_.pool_of(group).hold(shared);
    store_.pool_of(group).release(std::exchange(own.block, shared));
  }
}

template <class Rules>
void BasicCacheManager<Rules>::take_snapshots(Request& request) {
  RadixTree& tree = store_.tree();
  const int32_t last = request.history_tokens / block_tokens_ - 1;
  collected_.clear();
  std::ranges::fill(needed_, 0);
  for (int32_t group = 0; group < groups_; ++group) {
    if (store_.group(group).role != Role::kState) continue;
    if (collected_.empty()) Rules::reattach(tree, request.cursor);
    collected_.push_back({last, group});
    // A snapshot that exists takes no new block, but may not be evicted to make room either.
    const BlockId existing = tree.blocks(request.cursor)[group];
    const bool counts = existing == kNoBlock || store_.pool_of(group)[existing].is_queued();
    needed_[store_.group(group).pool] += counts ? 1 : 0;
  }
  if (collected_.empty() || !store_.has_room(needed_)) return;

  std::ranges::fill(needed_, 0);
  for (const Place place : collected_) {
    const BlockId existing = claim(request, place).block = tree.blocks(request.cursor)[place.group];
    if (existing == kNoBlock) {
      ++needed_[store_.group(place.group).pool];
    } else {
      store_.pool_of(place.group).hold(existing);
    }
  }
  store_.make_room(needed_);
  Rules::reattach(tree, request.cursor);
  for (const Place place : collected_) {
    BlockId& snapshot = claim(request, place).block;
    if (snapshot != kNoBlock) continue;
    snapshot = store_.pool_of(place.group).allocate();
    store_.publish(request.cursor, place.group, snapshot, request.priority);
    commands_.state_copies.push_back({place.group, request.live[place.group], snapshot});
  }
  release_collected(request);
}

template <class Rules>
Result BasicCacheManager<Rules>::commit(RequestId id, int32_t length_tokens, bool final) {
  return operate_on(id, [&](Request& request) {
    if (!request.active) return Result::broken_precondition("the request is suspended");
    if (!request.committing()) {
      return Result::broken_precondition("the request has stopped committing");
    }
    if (length_tokens < request.committed_tokens) {
      return Result::broken_precondition("below what is committed");
    }
    if (length_tokens > request.history_tokens) {
      return Result::broken_precondition("above the history");
    }
    const int32_t first = request.committed_tokens / block_tokens_;
    const int32_t end = length_tokens / block_tokens_;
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
    if (end > 0 && end * block_tokens_ == request.history_tokens) take_snapshots(request);
    store_.prune_if_empty(request.cursor);
    if (final) stop(request, Stop::kFinalCommit);
    return Result{};
  });
}

template <class Rules>
void BasicCacheManager<Rules>::close_cursor(Request& request) {
  if (request.committing()) store_.tree().close_cursor(std::exchange(request.cursor, kNoNode));
  request.tail.clear();
  request.tail_begin = 0;
}

template <class Rules>
void BasicCacheManager<Rules>::stop(Request& request, Stop how) {
  if (request.committing() && Rules::releases_stale_blocks(how)) {
    collect_stale(request, request.committed_tokens / block_tokens_, kMaxModelLen, 0);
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

template <class Rules>
Result BasicCacheManager<Rules>::close(RequestId id) {
  if (find(id) == nullptr) return operate([] { return Result{}; });
  return operate_on(id, [&](Request& request) {
    if (request.active) unlock_all(request);
    release_from(request, 0);
    for (int32_t group = 0; group < groups_; ++group) {
      const BlockId live = std::exchange(request.live[group], kNoBlock);
      if (live != kNoBlock) store_.pool_of(group).release(live);
    }
    close_cursor(request);
    state_.free_rows.push_back(request.table_row);
    state_.rows.erase(id.value);
    return Result{};
  });
}

}  // namespace kvproof::impl
