// What a request leaves in the tree: its whole blocks themselves, and copies of what it goes on
// writing to.
#include <algorithm>

#include "model/blocks.h"
#include "model/operations.h"
#include "model/room.h"
#include "model/tree.h"

namespace kvproof::model {
namespace {

Key key_of(const Config& config, const Request& request, Place place) {
  return key_at(config, {request.history, request.scope}, place);
}

// Publishes the request's block, unless the tree has a block for that prefix. In that case the
// request switches to the tree's block (a rebase). But if the tree's block is on the host, everyone
// switches to the request's block.
void publish_or_rebase(Cache& cache, Request& request, Place place, int64_t steps_in_flight) {
  const Key key = key_of(cache.config, request, place);
  BlockId& own = request.blocks.at(place);
  const std::optional<BlockId> found = find_block(cache, key);
  if (!found) {
    publish(cache, key, {own, request.priority});
  } else if (tier_of(cache.config, place.group, *found) == Tier::kHost) {
    rename(cache, pool_of(cache.config, place.group), *found, own);
  } else if (*found != own) {
    if (steps_in_flight > 0 && is_locked(cache.config, request, place)) {
      const Place retired{place.ordinal, place.group, kRetired};
      request.blocks[retired] = own;
      request.readers[retired] = steps_in_flight;
    }
    own = *found;
  }
}

// Publishes a copy of each state and each open block that the tree lacks. Without room for all of
// them, it publishes none.
void take_snapshots(Cache& cache, Request& request) {
  const Config& config = cache.config;
  std::vector<Place> places = open_places(config, request.history.size());
  for (const int32_t group : groups_of_kind(config, GroupKind::kSsm)) {
    places.push_back({last_ordinal(config, request.history.size()), group});
  }
  std::vector<Place> missing;
  for (Place place : places) {
    place.beside = kSnapshot;
    if (const std::optional<BlockId> found = find_block(cache, key_of(config, request, place))) {
      request.blocks[place] = *found;  // Held, so that it is not evicted for the others.
    } else {
      missing.push_back(place);
    }
  }
  if (make_room(cache, request, missing).ok()) {
    allocate(cache, request, missing);
    for (const Place place : missing) {
      publish(cache, key_of(config, request, place), {request.blocks.at(place), request.priority});
    }
  }
  release(cache, request, [](Place at) { return at.beside == kSnapshot; });
}

}  // namespace

Result run(Cache& cache, Request& request, const Commit& commit) {
  const int32_t block_tokens = cache.config.block_tokens;
  const int32_t length = commit.length_tokens;
  if (!request.active) return refuse("the request is suspended");
  if (!request.committing) return refuse("the request has stopped committing");
  if (length < request.committed_tokens) return refuse("below what is committed");
  if (length > request.history.size()) return refuse("above the history");
  const int64_t steps_in_flight = std::ssize(rows_in_flight(cache, commit.request));
  for (const int32_t group : groups_with_block_lists(cache.config)) {
    for (int32_t at = request.committed_tokens / block_tokens; at < length / block_tokens; ++at) {
      publish_or_rebase(cache, request, {Ordinal{at}, group}, steps_in_flight);
    }
  }
  request.committed_tokens = length;
  release_stale_blocks(cache, request);
  // A step in flight has taken the states past the history.
  if (steps_in_flight == 0 && length == request.history.size() && length > 0 &&
      is_legal_hit(cache.config, length)) {
    take_snapshots(cache, request);
  }
  return commit.final ? run(cache, request, StopCommitting{commit.request}) : Result{};
}

Result run(Cache& cache, Request& request, const StopCommitting& /*stop*/) {
  request.committing = false;
  release_stale_blocks(cache, request);
  return {};
}

}  // namespace kvproof::model
