#include "properties/cache/explorer/orphans.h"

#include <algorithm>

#include "model/blocks.h"
#include "model/operations.h"
#include "model/tree.h"

namespace kvproof::explorer {
namespace {

// Whether it had a whole block or a snapshot to publish, and so needed its path.
bool walks_its_path(const Commit& commit, const TreeChange& change) {
  const Config& config = change.after.config;
  const int32_t length = commit.length_tokens;
  if (length / config.block_tokens > change.committed_before / config.block_tokens) return true;
  const bool has_a_copy = !model::open_places(config, length).empty() ||
                          !model::groups_of_kind(config, GroupKind::kSsm).empty();
  return has_a_copy && length == change.after.requests.at(commit.request).history.size() &&
         model::is_legal_hit(config, length) &&
         model::rows_in_flight(change.after, commit.request).empty();
}

}  // namespace

Orphans orphans_after(Orphans orphans, const TreeChange& change) {
  const auto& requests = change.after.requests;
  const int32_t block_tokens = change.after.config.block_tokens;
  for (const Prefix& node : change.stored_nodes) {
    const int32_t length = node.tokens.size();
    const Ordinal ordinal{length / block_tokens - 1};
    for (const auto& [id, request] : requests) {
      if (length % block_tokens != 0 || length > request.committed_tokens) continue;
      if (!request.history.starts_with(node.tokens)) continue;
      Ordinal& first = orphans.try_emplace(id, ordinal).first->second;
      first = std::min(first, ordinal);
    }
  }
  if (orphans.empty()) return orphans;
  const auto* commit = std::get_if<Commit>(&change.operation);
  if (commit != nullptr && walks_its_path(*commit, change)) orphans.erase(commit->request);
  const auto* fork = std::get_if<Fork>(&change.operation);
  if (fork != nullptr && orphans.contains(fork->request)) {
    orphans[fork->child] = orphans.at(fork->request);
  }
  // Where the node is gone once more, the model's state says as much.
  std::erase_if(orphans, [&](const auto& orphan) {
    const auto found = requests.find(orphan.first);
    if (found == requests.end() || !found->second.committing) return true;
    const int32_t length = (orphan.second.value + 1) * block_tokens;
    return !change.tree.contains({found->second.history.slice(0, length), found->second.scope});
  });
  return orphans;
}

}  // namespace kvproof::explorer
