// A request's life: create, resume, suspend, resize, fork and close.
#include <algorithm>
#include <iterator>

#include "model/blocks.h"
#include "model/operations.h"
#include "model/room.h"
#include "model/tree.h"

namespace kvproof::model {
namespace {

// What a request writes into, and so may not share: copied from the hit, or from the parent.
std::vector<Place> private_places(const Config& config, int32_t history_tokens) {
  std::vector<Place> places = open_places(config, history_tokens);
  std::ranges::copy(live_places(config), std::back_inserter(places));
  return places;
}

}  // namespace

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
  if (const Result room = make_room(cache, {}, {}, 1); !room.ok()) return room;
  const Prefix hit{create.match.prompt.slice(0, match.hit_tokens), create.match.scope};
  Request& request = cache.requests[create.request] = {hit.scope, create.priority, hit.tokens};
  request.committed_tokens = request.capacity_tokens = match.hit_tokens;
  request.suspended_at = ++cache.clock;
  for (const Place place : places_needed_to_continue(cache.config, match.hit_tokens)) {
    request.blocks[place] = find_block(cache, key_at(cache.config, hit, place)).value();
  }
  return match;
}

Result run(Cache& cache, Request& request, const Resume& /*resume*/) {
  const Config& config = cache.config;
  if (request.active) return refuse("the request is active");
  const int32_t history = request.history.size();
  const std::vector<Place> own =
      request.has_resumed ? std::vector<Place>() : private_places(config, history);
  std::vector<Place> needed = places_on_host(config, request);
  std::ranges::copy(own, std::back_inserter(needed));
  // What the private blocks are copied from is still held, so it makes no room.
  if (const Result room = make_room(cache, request, needed); !room.ok()) return room;
  onboard(cache, request);
  if (!request.has_resumed) {
    release(cache, request, [&](Place place) {
      return !is_paged(config.groups[place.group]) ||
             place.ordinal.value == history / config.block_tokens;
    });
  }
  allocate(cache, request, own);
  request.active = request.has_resumed = true;
  return {};
}

Result run(Cache& cache, Request& request, const Prefetch& /*prefetch*/) {
  if (request.active) return refuse("the request is active");
  const Result room = make_room(cache, request, places_on_host(cache.config, request));
  if (!room.ok()) return room;
  onboard(cache, request);
  request.suspended_at = ++cache.clock;  // So that it is the last to give way again.
  return {};
}

Result run(Cache& cache, Request& request, const Suspend& suspend) {
  if (!request.active) return refuse("the request is suspended");
  if (!rows_in_flight(cache, suspend.request).empty()) {
    request.leaving = Leaving::kSuspend;
    return {};
  }
  request.active = false;
  request.suspended_at = ++cache.clock;
  return {};
}

Result run(Cache& cache, Request& request, const Resize& resize) {
  const Config& config = cache.config;
  if (!request.active) return refuse("the request is suspended");
  if (resize.capacity_tokens < request.history.size() + count_tokens_ahead(cache, resize.request)) {
    return refuse("below the history");
  }
  if (resize.capacity_tokens > config.max_model_len) return refuse("above max_model_len");
  const Ordinal last = last_ordinal(config, resize.capacity_tokens);
  std::vector<Place> added;
  for (const int32_t group : groups_with_block_lists(config)) {
    for (Ordinal at = last; at > last_ordinal(config, request.capacity_tokens); --at.value) {
      added.push_back({at, group});
    }
  }
  if (const Result room = make_room(cache, request, added); !room.ok()) return room;
  allocate(cache, request, added);
  release(cache, request, [&](Place place) { return place.ordinal > last; });
  request.capacity_tokens = resize.capacity_tokens;
  return {};
}

Result run(Cache& cache, Request& request, const Fork& fork) {
  if (!request.active) return refuse("the request is suspended");
  if (!rows_in_flight(cache, fork.request).empty()) return refuse("its step has not settled");
  if (has_drafts(cache, fork.request)) return refuse("its drafts await accept");
  if (cache.requests.contains(fork.child)) return refuse("the request exists");
  const int32_t history = request.history.size();
  const std::vector<Place> own = private_places(cache.config, history);
  if (const Result room = make_room(cache, request, own, 1); !room.ok()) return room;
  Request& child = cache.requests[fork.child] = request;
  child.capacity_tokens = history;
  std::erase_if(child.blocks, [&](const auto& use) {
    return use.first.ordinal > last_ordinal(cache.config, history);
  });
  allocate(cache, child, own);  // In the place of the parent's.
  return {};
}

Result run(Cache& cache, Request& request, const Close& close) {
  if (!rows_in_flight(cache, close.request).empty()) {
    request.leaving = Leaving::kClose;
    return {};
  }
  release(cache, request, [](Place) { return true; });
  cache.requests.erase(close.request);
  return {};
}

}  // namespace kvproof::model
