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

// Whether the tree has another block for the request's data at this place.
bool has_twin(const Cache& cache, const Request& request, Place place) {
  const BlockId own = request.blocks.at(place);
  return find_block(cache, key_of(cache.config, request, place)).value_or(own) != own;
}

// Publishes the request's block, unless the tree has one. Then everyone uses that (a rebase), or
// the request's if the tree's is on the host.
void publish_or_rebase(Cache& cache, Request& request, Place place) {
  const Key key = key_of(cache.config, request, place);
  BlockId& own = request.blocks.at(place);
  const std::optional<BlockId> found = find_block(cache, key);
  if (!found) {
    publish(cache, key, {own, request.priority});
  } else if (tier_of(cache.config, place.group, *found) == Tier::kHost) {
    rename(cache, pool_of(cache.config, place.group), *found, own);
  } else {
    own = *found;
  }
}

// Publishes a copy of each state and each open block that the tree lacks: all, or without room
// none.
void take_snapshots(Cache& cache, Request& request) {
  const Config& config = cache.config;
  std::vector<Place> places = open_places(config, request.history.size());
  for (const int32_t group : groups_of_kind(config, GroupKind::kSsm)) {
    places.push_back({last_ordinal(config, request.history.size()), group});
  }
  std::vector<Place> missing;
  for (Place place : places) {
    place.beside = 1;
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
  release(cache, request, [](Place at) { return at.ordinal != kBadBlockOrdinal && at.beside > 0; });
}

}  // namespace

Result run(Cache& cache, Request& request, const Commit& commit) {
  const int32_t block_tokens = cache.config.block_tokens;
  const int32_t length = commit.length_tokens;
  if (!request.active) return refuse("the request is suspended");
  if (!request.committing) return refuse("the request has stopped committing");
  if (length < request.committed_tokens) return refuse("below what is committed");
  if (length > request.history.size()) return refuse("above the history");
  std::vector<Place> whole;
  for (const int32_t group : groups_with_block_lists(cache.config)) {
    for (int32_t at = request.committed_tokens / block_tokens; at < length / block_tokens; ++at) {
      whole.push_back({Ordinal{at}, group});
    }
  }
  // A step in flight still reads the request's blocks, and has taken its states past the history.
  const bool is_in_flight = !rows_in_flight(cache, commit.request).empty();
  const auto would_rebase = [&](Place place) { return has_twin(cache, request, place); };
  if (is_in_flight && std::ranges::any_of(whole, would_rebase)) {
    return refuse("its step has not settled, and a block would be rebased");
  }
  for (const Place place : whole) publish_or_rebase(cache, request, place);
  request.committed_tokens = length;
  release_stale_blocks(cache, request);
  if (!is_in_flight && length == request.history.size() && length > 0 &&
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
