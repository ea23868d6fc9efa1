// The subject against the model, up to a renaming of block ids.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/words.h"
#include "properties/cache/checks.h"

namespace kvproof::properties {
namespace {

using absl::StrCat;

// Calls `pair(pool, model's id, subject's id)` for what each block is for. Requests and trees
// agree.
template <class Pair>
void for_each_purpose(const Evidence& evidence, Pair pair) {
  const auto pool_of = [&](size_t group) { return evidence.config.groups[group].pool; };
  auto request = evidence.after.requests.begin();
  for (const auto& [id, expected] : evidence.model_view.requests) {
    const std::vector<BlockUse>& found = request++->second.blocks;
    for (size_t use = 0; use < found.size(); ++use) {
      pair(pool_of(found[use].group), expected.blocks[use].block, found[use].block);
    }
  }
  auto node = evidence.after.tree.begin();
  for (const auto& [prefix, expected] : evidence.model_view.tree) {
    const std::vector<BlockId>& found = node++->second;
    for (size_t group = 0; group < found.size(); ++group) {
      if (found[group] != kNoBlock) pair(pool_of(group), expected[group], found[group]);
    }
  }
}

// The subject's id for each of the model's, which takes the lowest ids of a tier first.
class Renaming {
 public:
  explicit Renaming(const Config& config) : config_(config), ids_(2 * config.pools.size()) {}

  // kNoBlock at first.
  BlockId& of(int32_t pool, BlockId expected) {
    const Tier tier = config_.pools[pool].tier_of(expected);
    std::vector<BlockId>& ids = ids_[2 * pool + static_cast<int32_t>(tier)];
    const size_t at = expected.value - config_.pools[pool].first_in(tier);
    if (at >= ids.size()) ids.resize(2 * at + 32, kNoBlock);
    return ids[at];
  }

  // One of the subject's ids that stands for two of the model's. It forgets the pool.
  std::optional<BlockId> take_shared(int32_t pool) {
    std::vector<BlockId>& ids = ids_[size_t{2} * pool];
    ids.insert(ids.end(), ids_[2 * pool + 1].begin(), ids_[2 * pool + 1].end());
    std::erase(ids, kNoBlock);
    std::ranges::sort(ids);
    const auto twice = std::ranges::adjacent_find(ids);
    return twice == ids.end() ? std::nullopt : std::optional(*twice);
  }

 private:
  const Config& config_;
  std::vector<std::vector<BlockId>> ids_;  // By pool and tier.
};

}  // namespace

Violation results_agree(const Evidence& evidence) {
  if (evidence.result.outcome == evidence.model_result.outcome &&
      evidence.result.hit_tokens == evidence.model_result.hit_tokens) {
    return {};
  }
  return mismatch("the result", words(evidence.model_result), words(evidence.result));
}

Violation requests_agree(const Evidence& evidence) {
  const auto same = [](const RequestView& a, const RequestView& b) {
    const auto state = [](const RequestView& request) {
      return std::tuple(request.active, request.committing, request.committed_tokens,
                        request.history_tokens, request.capacity_tokens, request.ahead_tokens,
                        request.has_resumed);
    };
    const auto place = [](const BlockUse& use) {
      return std::tuple(use.group, use.ordinal, use.beside, use.locked);
    };
    return state(a) == state(b) && std::ranges::equal(a.blocks, b.blocks, {}, place, place);
  };
  const auto describe = [](const RequestView& request) {
    const auto place = [](std::string* out, const BlockUse& use) {
      absl::StrAppend(out, use.group, ":", use.ordinal.value, use.locked ? "" : " (held)");
    };
    return StrCat(state_words(request), ", blocks at group:ordinal [",
                  absl::StrJoin(request.blocks, ", ", place), "]");
  };
  return first_difference(evidence.model_view.requests, evidence.after.requests, same, describe);
}

Violation trees_agree(const Evidence& evidence) {
  const auto is_cached = [](BlockId block) { return block != kNoBlock; };
  const auto same = [&](const std::vector<BlockId>& a, const std::vector<BlockId>& b) {
    return std::ranges::equal(a, b, {}, is_cached, is_cached);
  };
  const auto describe = [&](const std::vector<BlockId>& blocks) {
    std::vector<std::string> groups;
    for (size_t group = 0; group < blocks.size(); ++group) {
      if (is_cached(blocks[group])) groups.push_back(quoted(evidence.config.groups[group].name));
    }
    return groups.empty() ? "no blocks" : StrCat("blocks for ", absl::StrJoin(groups, ", "));
  };
  return first_difference(evidence.model_view.tree, evidence.after.tree, same, describe);
}

Violation sharing_agrees(const Evidence& evidence) {
  Renaming renaming(evidence.config);
  Violation violation;
  for_each_purpose(evidence, [&](int32_t pool, BlockId expected, BlockId found) {
    BlockId& twin = renaming.of(pool, expected);
    if (twin == kNoBlock) twin = found;
    if (twin != found)
      violation = StrCat("pool ", pool, ": ", words(twin), " and ", words(found), " should be one");
  });
  for (int32_t pool = 0; pool < evidence.config.pool_count() && !violation; ++pool) {
    if (const std::optional<BlockId> shared = renaming.take_shared(pool))
      violation =
          StrCat("pool ", pool, ": ", words(*shared), " is shared, where the model has two");
  }
  return violation;
}

Violation tiers_agree(const Evidence& evidence) {
  if (!evidence.config.has_host_tier()) return {};
  Violation violation;
  for_each_purpose(evidence, [&](int32_t pool, BlockId expected, BlockId found) {
    const PoolConfig& config = evidence.config.pools[pool];
    if (config.tier_of(expected) == config.tier_of(found)) return;
    violation = mismatch(StrCat("pool ", pool, ", ", words(found)),
                         "on the " + words(config.tier_of(expected)),
                         "on the " + words(config.tier_of(found)));
  });
  return violation;
}

Violation eviction_orders_agree(const Evidence& evidence) {
  if (evidence.after.tree.empty()) return {};
  Renaming renaming(evidence.config);
  for_each_purpose(evidence, [&](int32_t pool, BlockId expected, BlockId found) {
    renaming.of(pool, expected) = found;
  });
  for (int32_t pool = 0; pool < evidence.config.pool_count(); ++pool) {
    for (const Tier tier : kTiers) {
      const std::vector<BlockId>& order = evidence.model_view.pools_in(tier)[pool].droppable;
      for (size_t rank = 0; rank < order.size(); ++rank) {
        const BlockId expected = renaming.of(pool, order[rank]);
        const BlockId found = evidence.after.pools_in(tier)[pool].droppable[rank];
        if (found == expected) continue;
        return mismatch(StrCat(pool_words(pool, tier), ", victim ", rank + 1, " of ", order.size()),
                        words(expected), words(found));
      }
    }
  }
  return {};
}

}  // namespace kvproof::properties
