#include "properties/cache/claims.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <tuple>

#include "model/blocks.h"

namespace kvproof::properties {

std::vector<Claim> claims_of(const Config& config, const CacheView& view) {
  size_t most = view.tree.size() * config.groups.size();
  for (const auto& [id, request] : view.requests) most += request.blocks.size();
  std::vector<Claim> claims;
  claims.reserve(most);
  for (const auto& [id, request] : view.requests) {
    for (const BlockUse& use : request.blocks) {
      const bool is_open = use.ordinal == kBadBlockOrdinal ||
                           use.ordinal.value >= request.history_tokens / config.block_tokens;
      claims.push_back({config.groups[use.group].pool, use.block, use.group, use.ordinal, nullptr,
                        id, is_open && (request.has_resumed || request.active)});
    }
  }
  for (const auto& [prefix, blocks] : view.tree) {
    const Ordinal ordinal = model::last_ordinal(config, prefix.tokens.size());
    for (int32_t group = 0; group < config.group_count(); ++group) {
      if (blocks[group] == kNoBlock) continue;
      claims.push_back({config.groups[group].pool, blocks[group], group, ordinal, &prefix});
    }
  }
  std::ranges::sort(
      claims, {}, [](const Claim& claim) { return std::pair(claim.id(), claim.node != nullptr); });
  return claims;
}

const BlockUse* find_use(const RequestView& request, int32_t group, Ordinal ordinal,
                         int32_t beside) {
  const auto place = [](const BlockUse& use) {
    return std::tuple(use.group, use.ordinal, use.beside);
  };
  const std::tuple wanted(group, ordinal, beside);
  const auto found = std::ranges::lower_bound(request.blocks, wanted, {}, place);
  return found != request.blocks.end() && place(*found) == wanted ? &*found : nullptr;
}

std::string state_words(const RequestView& request) {
  return absl::StrCat(request.active        ? "active"
                      : request.has_resumed ? "suspended"
                                            : "new",
                      request.committing ? "" : ", stopped", ", committed ",
                      request.committed_tokens, ", history ", request.history_tokens,
                      request.ahead_tokens == 0 ? "" : absl::StrCat(" + ", request.ahead_tokens),
                      ", capacity ", request.capacity_tokens);
}

}  // namespace kvproof::properties
