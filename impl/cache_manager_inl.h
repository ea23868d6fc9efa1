// What all operations of BasicCacheManager share. Include this to instantiate it with other rules.
#pragma once

#include <algorithm>

#include "impl/cache_manager.h"
#include "impl/commits_inl.h"
#include "impl/page_index_inl.h"
#include "impl/requests_inl.h"
#include "impl/steps_inl.h"

namespace kvproof::impl {

template <class Rules>
BasicCacheManager<Rules>::BasicCacheManager(const Config& config)
    : state_(config, &Rules::may_prune),
      block_tokens_(config.block_tokens),
      groups_(config.group_count()),
      needed_(config.pools.size()),
      snapshots_(groups_) {
  // Reserve the most that the operations of a decode step can ask for.
  const size_t rows = config.max_requests;
  state_.commands.batch.reserve(rows);
  state_.commands.table_updates.reserve(2 * static_cast<size_t>(groups_));
  state_.commands.copies.reserve(groups_);
  collected_.reserve(groups_);
  unsettled_steps_[0].reserve(rows);
}

template <class Rules>
template <class Body>
Result BasicCacheManager<Rules>::operate(Body body) {
  Commands& commands = state_.commands;
  commands.batch.clear();
  commands.offloads.clear();
  commands.onboards.clear();
  commands.table_updates.clear();
  commands.copies.clear();
  commands.events.clear();
  if (failed_check_.empty()) {
    std::ranges::fill(needed_, 0);
    const Result result = body();
    store_.flush_offloads();
    store_.tree().codes().release(coded_prompt_);
    coded_prompt_.clear();
    if (state_.config.deep_checks && failed_check_.empty()) failed_check_ = audit(state_);
    if (failed_check_.empty()) return result;
    commands = {};
  }
  return {Outcome::kFailedCheck, 0, failed_check_};
}

template <class Rules>
template <class Body>
Result BasicCacheManager<Rules>::operate_on(RequestId id, Body body) {
  return operate([&] {
    Request* request = find(id);
    if (request == nullptr) return Result::broken_precondition("no such request");
    if (request->leave != Leave::kNo) return Result::broken_precondition("the request is leaving");
    return body(*request);
  });
}

template <class Rules>
template <class Body>
Result BasicCacheManager<Rules>::operate_on_active(RequestId id, Body body) {
  return operate_on(id, [&](Request& request) {
    return request.active ? body(request) : Result::broken_precondition("the request is suspended");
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
Result BasicCacheManager<Rules>::fail_allocation(int32_t after) {
  return operate([&] {
    if (after < 0) return Result::broken_precondition("the count is negative");
    state_.allocations_before_failure = after;
    return Result{};
  });
}

}  // namespace kvproof::impl
