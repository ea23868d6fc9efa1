#include "model/tree.h"

#include <algorithm>
#include <utility>

#include "model/blocks.h"

namespace kvproof::model {
namespace {

bool starts_with(const Prefix& longer, const Prefix& shorter) {
  return longer.scope == shorter.scope && longer.tokens.starts_with(shorter.tokens);
}

// A state is the state after exactly its own prefix, so it covers no other.
bool covers(const Config& config, const Key& longer, const Key& shorter) {
  return longer.group == shorter.group && is_paged(config.groups[longer.group]) &&
         last_ordinal(config, longer.prefix.tokens.size()) ==
             last_ordinal(config, shorter.prefix.tokens.size()) &&
         starts_with(longer.prefix, shorter.prefix);
}

// Whether the request needs a published block at this place to go on after `length_tokens`.
bool is_needed(const Config& config, Place place, int32_t length_tokens) {
  const GroupConfig& group = config.groups[place.group];
  switch (group.kind) {
    case GroupKind::kFull:
      return true;
    case GroupKind::kPooled:
    case GroupKind::kCompressed:
      return !group.rides_on;
    case GroupKind::kWindow:
      return !is_stale(config, place, length_tokens);
    case GroupKind::kSsm:
      return place.ordinal == last_ordinal(config, length_tokens);
    case GroupKind::kRing:
      return false;  // A hit is a whole number of entries: none is open.
  }
  return false;
}

bool can_serve(const Cache& cache, const Prefix& prefix) {
  const Config& config = cache.config;
  const int32_t length = prefix.tokens.size();
  for (Ordinal ordinal = last_ordinal(config, length); ordinal.value >= 0; --ordinal.value) {
    for (Place place{ordinal, 0}; place.group < config.group_count(); ++place.group) {
      if (is_needed(config, place, length) && !find_block(cache, key_at(config, prefix, place))) {
        return false;
      }
    }
  }
  return true;
}

// Whether no longer prefix can be hit once this block is gone.
bool all_descendants_need(const Config& config, const Key& key) {
  const GroupConfig& group = config.groups[key.group];
  const int32_t length = key.prefix.tokens.size();
  const bool has_a_sink = length - config.block_tokens < group.sink_tokens;
  return length % config.block_tokens == 0 && is_paged(group) &&
         (group.kind != GroupKind::kWindow || has_a_sink);
}

}  // namespace

Key key_at(const Config& config, const Prefix& sequence, Place place) {
  const int32_t end = (place.ordinal.value + 1) * config.block_tokens;
  return {{sequence.tokens.slice(0, end), sequence.scope}, place.group};
}

std::optional<BlockId> find_block(const Cache& cache, const Key& key) {
  if (key.prefix.tokens.size() % cache.config.block_tokens != 0 &&
      is_paged(cache.config.groups[key.group])) {
    for (const Key& longer : cache.published.starting_with(key.prefix)) {
      if (covers(cache.config, longer, key)) return cache.published.at(longer).block;
    }
    return {};
  }
  const auto found = cache.published.find(key);
  return found == cache.published.end() ? std::nullopt : std::optional(found->second.block);
}

bool is_legal_hit(const Config& config, int32_t length_tokens) {
  if (!config.partial_reuse) return length_tokens % config.block_tokens == 0;
  return std::ranges::all_of(config.groups, [&](const GroupConfig& group) {
    return !has_entries(group.kind) || length_tokens % group.entry_tokens == 0;
  });
}

std::vector<Place> places_needed_to_continue(const Config& config, int32_t length_tokens) {
  std::vector<Place> places;
  for (Ordinal ordinal{0}; ordinal <= last_ordinal(config, length_tokens); ++ordinal.value) {
    for (Place place{ordinal, 0}; place.group < config.group_count(); ++place.group) {
      if (is_needed(config, place, length_tokens)) places.push_back(place);
    }
  }
  return places;
}

int32_t hit_length(const Cache& cache, const Probe& probe) {
  // A hit needs a block for its last token, so some key starts with all of it.
  const int32_t longest = cache.published.longest_match({probe.prompt, probe.scope});
  for (int32_t length = std::min(longest, probe.limit); length > 0; --length) {
    if (is_legal_hit(cache.config, length) &&
        can_serve(cache, {probe.prompt.slice(0, length), probe.scope})) {
      return length;
    }
  }
  return 0;
}

void publish(Cache& cache, const Key& key, Published block) {
  const Config& config = cache.config;
  for (Key shorter = key; config.partial_reuse;) {
    shorter.prefix.tokens =
        shorter.prefix.tokens.slice(0, cache.published.longest_start(shorter.prefix));
    if (!covers(config, key, shorter)) break;
    if (cache.published.contains(shorter)) cache.published.remove(config, shorter);
  }
  cache.published.add(config, key, block);
}

std::vector<Block> drop(Cache& cache, const Key& victim) {
  std::vector<Key> going = {victim};
  if (all_descendants_need(cache.config, victim)) {
    going.clear();
    for (const Key& key : cache.published.starting_with(victim.prefix)) going.push_back(key);
  }
  std::vector<Block> dropped;
  for (const Key& key : going) {
    dropped.push_back({pool_of(cache.config, key.group), cache.published.at(key).block});
    cache.published.remove(cache.config, key);
  }
  return dropped;
}

}  // namespace kvproof::model
