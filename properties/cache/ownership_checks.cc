// What must hold of the blocks of each pool, and of the tree.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/words.h"
#include "model/blocks.h"
#include "properties/cache/checks.h"
#include "properties/cache/claims.h"

namespace kvproof::properties {
namespace {

using absl::StrCat;

std::string claim_words(const Config& config, const Claim& claim) {
  return StrCat(claim.node != nullptr ? words(*claim.node) : words(claim.request), ", ",
                group_words(config, claim.group), ", ordinal ", claim.ordinal.value);
}

bool has_a_block(const std::vector<BlockId>& blocks) {
  return std::ranges::any_of(blocks, [](BlockId block) { return block != kNoBlock; });
}

bool has_same_shape(const std::pair<const Prefix, std::vector<BlockId>>& one,
                    const std::pair<const Prefix, std::vector<BlockId>>& other) {
  return one.first == other.first && has_a_block(one.second) == has_a_block(other.second);
}

Violation compare_pool(const Evidence& evidence, const std::vector<Claim>& claims, int32_t pool,
                       Tier tier) {
  const PoolConfig& config = evidence.config.pools[pool];
  int32_t free = config.blocks_in(tier);
  std::vector<BlockId> unused;
  unused.reserve(evidence.after.pools_in(tier)[pool].droppable.size());
  for (size_t at = 0; at < claims.size(); ++at) {
    if (claims[at].pool != pool || config.tier_of(claims[at].block) != tier) continue;
    if (at > 0 && claims[at - 1].id() == claims[at].id()) continue;
    --free;
    if (claims[at].node != nullptr) unused.push_back(claims[at].block);
  }
  const PoolView& view = evidence.after.pools_in(tier)[pool];
  if (view.free_blocks != free) {
    return mismatch(pool_words(pool, tier), StrCat(free, " free blocks"), StrCat(view.free_blocks));
  }
  std::vector<BlockId> droppable = view.droppable;
  std::ranges::sort(droppable);
  const auto [expected, found] = std::ranges::mismatch(unused, droppable);
  if (expected == unused.end() && found == droppable.end()) return {};
  return mismatch(StrCat(pool_words(pool, tier), ", droppable blocks by id"),
                  words(expected == unused.end() ? kNoBlock : *expected),
                  words(found == droppable.end() ? kNoBlock : *found));
}

}  // namespace

Violation blocks_are_in_their_pool(const Evidence& evidence) {
  const Config& config = evidence.config;
  const CacheView& view = evidence.after;
  const auto is_in_pool = [&](int32_t group, BlockId block) {
    if (group < 0 || group >= config.group_count() || config.groups[group].rides_on) return false;
    const PoolConfig& pool = config.pools[config.groups[group].pool];
    return pool.first_block <= block.value && block.value < pool.num_blocks + pool.host_blocks;
  };
  for (const Tier tier : kTiers) {
    const int64_t pools = std::ssize(view.pools_in(tier));
    if (evidence.is_sweep && pools != config.pool_count())
      return StrCat(pools, " pools on the ", words(tier));
  }
  for (const auto& [id, request] : view.requests) {
    for (const BlockUse& use : request.blocks) {
      if (is_in_pool(use.group, use.block)) continue;
      return StrCat(words(id), " has ", words(use.block), " for group ", use.group);
    }
  }
  for (const auto& [prefix, blocks] : view.tree) {
    if (std::ssize(blocks) != config.group_count()) {
      return StrCat(words(prefix), " has ", blocks.size(), " groups");
    }
    for (int32_t group = 0; group < config.group_count(); ++group) {
      if (blocks[group] == kNoBlock || is_in_pool(group, blocks[group])) continue;
      return StrCat(words(prefix), " has ", words(blocks[group]), " for group ", group);
    }
  }
  return {};
}

Violation block_has_one_purpose(const Evidence& evidence) {
  const std::vector<Claim>& claims = evidence.claims_after();
  const auto clash = std::ranges::adjacent_find(claims, [](const Claim& a, const Claim& b) {
    return a.id() == b.id() && (a.group != b.group || a.ordinal != b.ordinal || a.writable ||
                                b.writable || a.node != nullptr);
  });
  if (clash == claims.end()) return {};
  return StrCat(words(clash->block), " of pool ", clash->pool, " serves both\n  ",
                claim_words(evidence.config, clash[0]), "\n  ",
                claim_words(evidence.config, clash[1]));
}

Violation no_block_leaks(const Evidence& evidence) {
  const std::vector<Claim>& claims = evidence.claims_after();
  for (int32_t pool = 0; pool < evidence.config.pool_count(); ++pool) {
    for (const Tier tier : kTiers) {
      if (Violation violation = compare_pool(evidence, claims, pool, tier)) return violation;
    }
  }
  return {};
}

Violation tree_has_no_empty_branch(const Evidence& evidence) {
  const auto& tree = evidence.after.tree;
  // The model's tree has none.
  if (std::ranges::equal(tree, evidence.model_view.tree, has_same_shape)) return {};
  std::set<const Prefix*> parents;
  for (const auto& [prefix, blocks] : tree) {
    const Ordinal ordinal = model::last_ordinal(evidence.config, prefix.tokens.size());
    const int32_t above = ordinal.value * evidence.config.block_tokens;
    if (above == 0) continue;
    const auto parent = tree.find({prefix.tokens.slice(0, above), prefix.scope});
    if (above < 0 || parent == tree.end()) return StrCat(words(prefix), " has no parent");
    if (!has_a_block(parent->second)) parents.insert(&parent->first);
  }
  for (const auto& [prefix, blocks] : tree) {
    if (has_a_block(blocks) || parents.contains(&prefix)) continue;
    return StrCat(words(prefix), " has no block and no children");
  }
  return {};
}

// A request has no hold on the path to a block that it has not committed, nor to one that only
// covers its hit, so those may leave the tree under it.
Violation used_block_is_never_evicted(const Evidence& evidence) {
  if (evidence.before.tree == evidence.after.tree) return {};
  const std::vector<Claim>& claims = evidence.claims_before();
  for (auto user = claims.begin(); user != claims.end(); ++user) {
    const Claim& published = std::ranges::upper_bound(claims, user->id(), {}, &Claim::id)[-1];
    if (user->node != nullptr || published.node == nullptr) continue;
    const int32_t committed = evidence.before.requests.at(user->request).committed_tokens;
    if (published.node->tokens.size() > committed - committed % evidence.config.block_tokens)
      continue;
    // A block that this very operation gave up may be evicted by it.
    const auto request = evidence.after.requests.find(user->request);
    if (request == evidence.after.requests.end()) continue;
    const BlockUse* use = find_use(request->second, user->group, user->ordinal);
    const auto node = evidence.after.tree.find(*published.node);
    const bool has_node = node != evidence.after.tree.end();
    if (use == nullptr || (has_node && node->second[user->group] == use->block)) continue;
    return mismatch(claim_words(evidence.config, published),
                    StrCat(words(use->block), ", which ", words(user->request), " uses"),
                    has_node ? words(node->second[user->group]) : "no node");
  }
  return {};
}

Violation active_blocks_are_on_device(const Evidence& evidence) {
  for (const auto& [id, request] : evidence.after.requests) {
    for (const BlockUse& use : request.blocks) {
      if (request.active && model::tier_of(evidence.config, use.group, use.block) == Tier::kHost) {
        return StrCat(words(id), ", ", group_words(evidence.config, use.group), ", ordinal ",
                      use.ordinal.value, ": ", words(use.block), " is on the host");
      }
    }
  }
  return {};
}

Violation events_rebuild_the_tree(const Evidence& evidence) {
  const Config& config = evidence.config;
  if (evidence.senseless_event) return evidence.senseless_event;
  if (!config.kv_events || !evidence.is_sweep) return {};
  const auto describe = [&](const std::map<int32_t, Tier>& tiers) {
    std::vector<std::string> blocks;
    blocks.reserve(tiers.size());
    for (const auto& [group, tier] : tiers) {
      blocks.push_back(StrCat(group_words(config, group), " on the ", words(tier)));
    }
    return blocks.empty() ? "no blocks" : absl::StrJoin(blocks, ", ");
  };
  return first_difference(model::contents_of(config, evidence.after), evidence.listener.contents(),
                          std::equal_to(), describe);
}

}  // namespace kvproof::properties
