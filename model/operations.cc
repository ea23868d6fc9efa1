// Each operation first decides whether it is refused, and only then changes anything.
#include <algorithm>
#include <set>
#include <utility>

#include "model/blocks.h"
#include "model/cache.h"
#include "model/tree.h"

namespace kvproof::model {
namespace {

Result refuse(std::string_view why) { return Result::broken_precondition(why); }

bool is_in_unsettled_step(const Cache& cache, RequestId id) {
  return cache.unsettled_step && std::ranges::count(*cache.unsettled_step, id, &StepRow::request);
}

int32_t blocks_for(const Config& config, int32_t tokens) {
  return (tokens + config.block_tokens - 1) / config.block_tokens;
}

// A stale block stays only for as long as a later commit could publish it.
void release_stale_blocks(Cache& cache, Request& request) {
  release(cache, request, [&](Place place) {
    const int32_t end = (place.ordinal.value + 1) * cache.config.block_tokens;
    const bool awaits_commit = request.committing && end > request.committed_tokens;
    return is_stale(cache.config, place, request.history.size()) && !awaits_commit;
  });
}

void release_snapshots(Cache& cache, Request& request) {
  release(cache, request, [&](Place place) {
    return !is_paged(cache.config.groups[place.group]) && place.ordinal != kBadBlockOrdinal;
  });
}

// Publishes the request's block, unless the tree has one: then the request uses that (a rebase).
void publish_or_rebase(Cache& cache, Request& request, Place place) {
  const Published own{request.blocks.at(place), request.priority};
  const Key key = key_at(cache.config, request, place);
  request.blocks[place] = cache.published.try_emplace(key, own).first->second.block;
}

// Leaves a snapshot of the present state in every ssm group, or changes nothing for lack of room.
void take_snapshots(Cache& cache, Request& request) {
  const Ordinal last{request.history.size() / cache.config.block_tokens - 1};
  const std::map<Place, BlockId> before = request.blocks;
  std::vector<Place> missing;
  for (const int32_t group : groups_of_kind(cache.config, GroupKind::kSsm)) {
    const auto found = cache.published.find(key_at(cache.config, request, {last, group}));
    if (found == cache.published.end()) {
      missing.push_back({last, group});
    } else {
      request.blocks[{last, group}] = found->second.block;  // Held, so that it is not evicted.
    }
  }
  if (!has_room(cache, missing)) {
    request.blocks = before;
    return;
  }
  allocate(cache, request, missing);
  for (const Place place : missing) publish_or_rebase(cache, request, place);
  release_snapshots(cache, request);
}

Result run(Cache& cache, const Probe& probe) {
  if (probe.limit < 0) return refuse("the limit is negative");
  if (probe.prompt.size() > cache.config.max_model_len) return refuse("the prompt is too long");
  return Result::hit(hit_length(cache, probe));
}

Result run(Cache& cache, const Create& create) {
  if (cache.requests.contains(create.request)) return refuse("the request exists");
  if (create.priority < 0 || create.priority > kMaxPriority) return refuse("no such priority");
  const Result match = run(cache, create.match);
  if (!match.ok()) return match;
  if (std::ssize(cache.requests) == cache.config.max_requests) {
    return Result::out_of_memory("every table row is taken");
  }
  Request& request = cache.requests[create.request];
  request.scope = create.match.scope;
  request.priority = create.priority;
  request.history = create.match.prompt.slice(0, match.hit_tokens);
  request.committed_tokens = request.capacity_tokens = match.hit_tokens;
  for (const Place place : places_needed_to_continue(cache.config, match.hit_tokens)) {
    request.blocks[place] = cache.published.at(key_at(cache.config, request, place)).block;
  }
  return match;
}

Result run(Cache& cache, Request& request, const Resume& /*resume*/) {
  if (request.active) return refuse("the request is active");
  std::vector<Place> missing;
  for (int32_t group = 0; group < cache.config.group_count(); ++group) {
    const Place live{kBadBlockOrdinal, group};
    if (!is_paged(cache.config.groups[group]) && !request.blocks.contains(live)) {
      missing.push_back(live);
    }
  }
  // The snapshots that the live states are copied from are still held, so they make no room.
  if (!has_room(cache, missing)) return Result::out_of_memory("no room for a state or a ring");
  allocate(cache, request, missing);
  release_snapshots(cache, request);
  request.active = true;
  return {};
}

Result run(Cache& /*cache*/, Request& request, const Suspend& /*suspend*/) {
  if (!request.active) return refuse("the request is suspended");
  request.active = false;
  return {};
}

Result run(Cache& cache, Request& request, const Resize& resize) {
  const Config& config = cache.config;
  if (!request.active) return refuse("the request is suspended");
  if (resize.capacity_tokens < request.history.size()) return refuse("below the history");
  if (resize.capacity_tokens > config.max_model_len) return refuse("above max_model_len");
  const int32_t end = blocks_for(config, resize.capacity_tokens);
  std::vector<Place> added;
  for (const int32_t group : groups_with_block_lists(config)) {
    for (int32_t ordinal = blocks_for(config, request.capacity_tokens); ordinal < end; ++ordinal) {
      added.push_back({Ordinal{ordinal}, group});
    }
  }
  if (!has_room(cache, added)) return Result::out_of_memory("no room for the new blocks");
  allocate(cache, request, added);
  release(cache, request, [&](Place place) { return place.ordinal.value >= end; });
  request.capacity_tokens = resize.capacity_tokens;
  return {};
}

Result run(Cache& cache, const Settle& /*settle*/) {
  if (!cache.unsettled_step) return refuse("no step is scheduled");
  for (const StepRow& row : *cache.unsettled_step) {
    if (!row.request) continue;
    Request& request = cache.requests.at(*row.request);
    request.history.append(row.tokens);
    release_stale_blocks(cache, request);
  }
  cache.unsettled_step.reset();
  return {};
}

Result run(Cache& cache, const Step& step) {
  if (cache.unsettled_step) return refuse("the last step has not settled");
  std::set<RequestId> seen;
  for (const StepRow& row : step.rows) {
    if (!row.request) continue;
    if (!cache.requests.contains(*row.request)) return refuse("no such request");
    if (!seen.insert(*row.request).second) return refuse("a request has two rows");
    const Request& request = cache.requests.at(*row.request);
    if (!request.active) return refuse("the request is suspended");
    if (row.tokens.size() > request.capacity_tokens - request.history.size()) {
      return refuse("the tokens exceed the capacity");
    }
  }
  cache.unsettled_step = step.rows;
  return step.settles ? run(cache, Settle{}) : Result{};
}

Result run(Cache& cache, Request& request, const StopCommitting& /*stop*/) {
  request.committing = false;
  release_stale_blocks(cache, request);
  return {};
}

Result run(Cache& cache, Request& request, const Commit& commit) {
  const int32_t block_tokens = cache.config.block_tokens;
  const int32_t length = commit.length_tokens;
  if (!request.active) return refuse("the request is suspended");
  if (!request.committing) return refuse("the request has stopped committing");
  if (length < request.committed_tokens) return refuse("below what is committed");
  if (length > request.history.size()) return refuse("above the history");
  for (const int32_t group : groups_with_block_lists(cache.config)) {
    for (int32_t at = request.committed_tokens / block_tokens; at < length / block_tokens; ++at) {
      publish_or_rebase(cache, request, {Ordinal{at}, group});
    }
  }
  request.committed_tokens = length;
  release_stale_blocks(cache, request);
  if (length == request.history.size() && length > 0 && length % block_tokens == 0) {
    take_snapshots(cache, request);
  }
  return commit.final ? run(cache, request, StopCommitting{commit.request}) : Result{};
}

Result run(Cache& cache, Request& request, const Close& close) {
  release(cache, request, [](Place) { return true; });
  cache.requests.erase(close.request);
  return {};
}

// What all operations on an existing request have in common.
template <class OnRequest>
Result run(Cache& cache, const OnRequest& operation) {
  if (!cache.requests.contains(operation.request)) {
    return std::is_same_v<OnRequest, Close> ? Result{} : refuse("no such request");
  }
  if (is_in_unsettled_step(cache, operation.request)) return refuse("its step has not settled");
  return run(cache, cache.requests.at(operation.request), operation);
}

}  // namespace

Transition apply(Cache cache, const Operation& operation) {
  const Result result = std::visit([&](const auto& known) { return run(cache, known); }, operation);
  return {result, std::move(cache)};
}

}  // namespace kvproof::model
