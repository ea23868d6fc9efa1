#include "properties/wiring/copies.h"

#include <algorithm>

#include "model/addresses.h"
#include "model/blocks.h"

namespace kvproof::wiring {
namespace {

using model::Cache;

// The request's block that is only partly filled.
BlockId open_block(const Cache& cache, RequestId id) {
  const model::Request& request = cache.requests.at(id);
  const auto places = model::open_places(cache.config, request.history.size());
  return places.empty() ? kNoBlock : request.blocks.at(places[0]);
}

BlockId ring_block(const Cache& cache, RequestId id) {
  return std::ranges::min(model::locked_blocks(cache.config, 1, model::view(cache, id)));
}

Copy implied_copy(const Cache& before, const Operation& operation, const Cache& after) {
  const bool is_ring = !is_paged(after.config.groups.back());
  if (const auto* fork = std::get_if<Fork>(&operation)) {
    const auto block = is_ring ? ring_block : open_block;
    return {Copy::Reason::kFork, block(before, fork->request), block(after, fork->child)};
  }
  if (is_ring) return {};  // It starts empty at a hit.
  if (const auto* resume = std::get_if<Resume>(&operation)) {
    return {Copy::Reason::kPartialHit, open_block(before, resume->request),
            open_block(after, resume->request)};
  }
  if (const auto* commit = std::get_if<Commit>(&operation)) {
    const model::Request& request = after.requests.at(commit->request);
    const model::Key key{{request.history, request.scope}, 0};
    const BlockId open = open_block(after, commit->request);
    if (open != kNoBlock && after.published.contains(key) && !before.published.contains(key)) {
      return {Copy::Reason::kSnapshot, open, after.published.at(key).block};
    }
  }
  return {};
}

}  // namespace

std::optional<Copy> copy_of(const Cache& before, const Operation& operation, const Cache& after) {
  const Copy copy = implied_copy(before, operation, after);
  return copy.source == copy.destination ? std::nullopt : std::optional(copy);
}

}  // namespace kvproof::wiring
