// What must hold of the blocks of each pool, and of the tree.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <set>
#include <utility>

#include "properties/checks.h"
#include "properties/words.h"

namespace kvproof::properties {
namespace {

using absl::StrCat;

// A request, or else a node, names a block.
struct Claim {
  int32_t pool = 0;
  BlockId block;
  int32_t group = 0;
  Ordinal ordinal;
  const Prefix* node = nullptr;
  RequestId request;
  bool writable = false;

  std::pair<int32_t, BlockId> id() const { return {pool, block}; }
};

// Sorted by block, and the nodes' claims on a block after the requests'.
std::vector<Claim> claims_of(const Config& config, const CacheView& view) {
  std::vector<Claim> claims;
  for (const auto& [id, request] : view.requests) {
    for (const BlockUse& use : request.blocks) {
      const bool writable = use.ordinal == kBadBlockOrdinal ||
                            use.ordinal.value >= request.history_tokens / config.block_tokens;
      claims.push_back({config.groups[use.group].pool, use.block, use.group, use.ordinal, nullptr,
                        id, writable});
    }
  }
  for (const auto& [prefix, blocks] : view.tree) {
    const Ordinal ordinal{prefix.tokens.size() / config.block_tokens - 1};
    for (int32_t group = 0; group < config.group_count(); ++group) {
      if (blocks[group] == kNoBlock) continue;
      claims.push_back({config.groups[group].pool, blocks[group], group, ordinal, &prefix});
    }
  }
  std::ranges::sort(
      claims, {}, [](const Claim& claim) { return std::pair(claim.id(), claim.node != nullptr); });
  return claims;
}

std::string claim_words(const Config& config, const Claim& claim) {
  return StrCat(claim.node != nullptr ? words(*claim.node) : words(claim.request), ", ",
                group_words(config, claim.group), ", ordinal ", claim.ordinal.value);
}

bool has_a_block(const std::vector<BlockId>& blocks) {
  return std::ranges::any_of(blocks, [](BlockId block) { return block != kNoBlock; });
}

}  // namespace

Violation blocks_are_in_their_pool(const Evidence& evidence) {
  const Config& config = evidence.config;
  const CacheView& view = evidence.after;
  const auto is_in_pool = [&](int32_t group, BlockId block) {
    if (group < 0 || group >= config.group_count() || config.groups[group].rides_on) return false;
    const PoolConfig& pool = config.pools[config.groups[group].pool];
    return pool.first_block <= block.value && block.value < pool.num_blocks;
  };
  if (std::ssize(view.pools) != config.pool_count()) return StrCat(view.pools.size(), " pools");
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
  const std::vector<Claim> claims = claims_of(evidence.config, evidence.after);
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
  const Config& config = evidence.config;
  std::vector<int32_t> taken(config.pool_count());
  std::vector<std::vector<BlockId>> unused(config.pool_count());
  const std::vector<Claim> claims = claims_of(config, evidence.after);
  for (size_t at = 0; at < claims.size(); ++at) {
    if (at > 0 && claims[at - 1].id() == claims[at].id()) continue;
    ++taken[claims[at].pool];
    if (claims[at].node != nullptr) unused[claims[at].pool].push_back(claims[at].block);
  }
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    const PoolView& view = evidence.after.pools[pool];
    const int32_t free =
        config.pools[pool].num_blocks - config.pools[pool].first_block - taken[pool];
    if (view.free_blocks != free) {
      return mismatch(StrCat("pool ", pool), StrCat(free, " free blocks"),
                      StrCat(view.free_blocks));
    }
    std::vector<BlockId> droppable = view.droppable;
    std::ranges::sort(droppable);
    const auto [expected, found] = std::ranges::mismatch(unused[pool], droppable);
    if (expected == unused[pool].end() && found == droppable.end()) continue;
    return mismatch(StrCat("pool ", pool, ", droppable blocks by id"),
                    words(expected == unused[pool].end() ? kNoBlock : *expected),
                    words(found == droppable.end() ? kNoBlock : *found));
  }
  return {};
}

Violation tree_has_no_empty_branch(const Evidence& evidence) {
  const auto& tree = evidence.after.tree;
  std::set<const Prefix*> parents;
  for (const auto& [prefix, blocks] : tree) {
    const int32_t above = prefix.tokens.size() - evidence.config.block_tokens;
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

Violation used_block_is_never_evicted(const Evidence& evidence) {
  if (evidence.before.tree == evidence.after.tree) return {};
  const std::vector<Claim> claims = claims_of(evidence.config, evidence.before);
  for (size_t at = 1; at < claims.size(); ++at) {
    const Claim& published = claims[at];
    const Claim& user = claims[at - 1];
    if (published.node == nullptr || user.id() != published.id()) continue;
    // A block that this very operation gave up may be evicted by it.
    const auto request = evidence.after.requests.find(user.request);
    const auto is_it = [&](const BlockUse& use) {
      return use.group == user.group && use.block == user.block;
    };
    const auto node = evidence.after.tree.find(*published.node);
    const bool stays = node != evidence.after.tree.end() && node->second[user.group] == user.block;
    if (stays || request == evidence.after.requests.end() ||
        std::ranges::none_of(request->second.blocks, is_it)) {
      continue;
    }
    return mismatch(
        claim_words(evidence.config, published),
        StrCat(words(user.block), ", which ", words(user.request), " uses"),
        node == evidence.after.tree.end() ? "no node" : words(node->second[user.group]));
  }
  return {};
}

}  // namespace kvproof::properties
