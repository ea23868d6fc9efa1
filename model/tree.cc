#include "model/tree.h"

#include <algorithm>

#include "model/blocks.h"

namespace kvproof::model {
namespace {

// Whether the request needs a published block at this place to go on after `length_tokens`.
bool is_needed(const Config& config, Place place, int32_t length_tokens) {
  const GroupConfig& group = config.groups[place.group];
  switch (group.kind) {
    case GroupKind::kFull:
      return true;
    case GroupKind::kPooled:
      return !group.rides_on;
    case GroupKind::kWindow:
      return !is_stale(config, place, length_tokens);
    case GroupKind::kSsm:
      return (place.ordinal.value + 1) * config.block_tokens == length_tokens;
    case GroupKind::kRing:
      return false;  // A whole number of blocks is a whole number of entries: none is open.
  }
  return false;
}

bool can_serve(const Cache& cache, const Probe& probe, int32_t length_tokens) {
  const Config& config = cache.config;
  for (int32_t end = length_tokens; end > 0; end -= config.block_tokens) {
    const Ordinal ordinal{end / config.block_tokens - 1};
    for (int32_t group = 0; group < config.group_count(); ++group) {
      if (is_needed(config, {ordinal, group}, length_tokens) &&
          !cache.published.contains({{probe.prompt.slice(0, end), probe.scope}, group})) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

std::vector<Place> places_needed_to_continue(const Config& config, int32_t length_tokens) {
  std::vector<Place> places;
  for (int32_t ordinal = 0; ordinal < length_tokens / config.block_tokens; ++ordinal) {
    for (int32_t group = 0; group < config.group_count(); ++group) {
      const Place place{Ordinal{ordinal}, group};
      if (is_needed(config, place, length_tokens)) places.push_back(place);
    }
  }
  return places;
}

int32_t hit_length(const Cache& cache, const Probe& probe) {
  const int32_t block_tokens = cache.config.block_tokens;
  const int32_t longest = std::min(probe.prompt.size(), probe.limit) / block_tokens * block_tokens;
  for (int32_t length = longest; length > 0; length -= block_tokens) {
    if (can_serve(cache, probe, length)) return length;
  }
  return 0;
}

bool all_descendants_need(const Config& config, Place place) {
  const GroupConfig& group = config.groups[place.group];
  const bool has_a_sink = place.ordinal.value * config.block_tokens < group.sink_tokens;
  return group.kind == GroupKind::kFull || (group.kind == GroupKind::kPooled && !group.rides_on) ||
         (group.kind == GroupKind::kWindow && has_a_sink);
}

int32_t evict(Cache& cache, const Key& victim) {
  const Config& config = cache.config;
  const Ordinal ordinal{victim.prefix.tokens.size() / config.block_tokens - 1};
  if (!all_descendants_need(config, {ordinal, victim.group})) return cache.published.erase(victim);
  int32_t freed = 0;
  // Descendants are longer, so they sort after the victim's node.
  for (auto at = cache.published.lower_bound({victim.prefix, 0}); at != cache.published.end();) {
    const auto& [prefix, group] = at->first;
    const bool is_below =
        prefix.scope == victim.prefix.scope && prefix.tokens.starts_with(victim.prefix.tokens);
    if (is_below && config.groups[group].pool == config.groups[victim.group].pool) ++freed;
    at = is_below ? cache.published.erase(at) : std::next(at);
  }
  return freed;
}

}  // namespace kvproof::model
