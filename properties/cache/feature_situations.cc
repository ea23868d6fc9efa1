// The corners of each feature that a run should reach.
#include "model/blocks.h"
#include "model/operations.h"
#include "model/tree.h"
#include "properties/cache/situation_tests.h"

namespace kvproof::properties {
namespace {

using std::ranges::any_of;

bool is_in_flight(const Evidence& e) {
  return !model::rows_in_flight(e.model, request_of(e.operation).value()).empty();
}

bool rejects_closed_entry(const Evidence& e) {
  const Accept* accept = done<Accept>(e);
  if (accept == nullptr) return false;
  const RequestView& before = e.before.requests.at(accept->request);
  return any_of(e.config.groups, [&](const GroupConfig& group) {
    return group.entry_tokens > 1 &&
           (before.history_tokens + accept->draft_tokens) / group.entry_tokens <
               (before.history_tokens + before.ahead_tokens) / group.entry_tokens;
  });
}

bool hits_covering_sibling(const Evidence& e) {
  const Create* create = done<Create>(e);
  return e.is_sweep && create != nullptr && e.result.hit_tokens % e.config.block_tokens != 0 &&
         !e.after.tree.contains(
             {create->match.prompt.slice(0, e.result.hit_tokens), create->match.scope});
}

bool displaces_partial_block(const Evidence& e) {
  return done<Commit>(e) && any_evicted(e, [&](const Prefix& prefix, int32_t group, BlockId) {
           return model::find_block(e.model, {prefix, group}).has_value();
         });
}

// The tree has the same tokens as the prompt, with another item.
bool misses_on_item(const Evidence& e) {
  const Create* create = done<Create>(e);
  if (create == nullptr || create->match.prompt.items().empty()) return false;
  const Tokens& prompt = create->match.prompt;
  return any_of(e.before.tree, [&](const auto& node) {
    const Tokens& cached = node.first.tokens;
    const int32_t same = cached.common_prefix(prompt);
    return same < cached.size() &&
           cached.slice(same, same + 1).runs() == prompt.slice(same, same + 1).runs();
  });
}

bool offloads_held_block(const Evidence& e) {
  return e.is_sweep && any_of(e.commands.offloads, [&](const BlockCopy& copy) {
           const std::vector<BlockId>& order =
               e.before.pools[e.config.groups[copy.group].pool].droppable;
           return std::ranges::count(order, copy.source) == 0;
         });
}

bool replaces_hosted_block(const Evidence& e) {
  if (!done<Commit>(e)) return false;
  return any_of(e.after.tree, [&](const auto& node) {
    const auto then = e.before.tree.find(node.first);
    if (then == e.before.tree.end()) return false;
    for (int32_t group = 0; group < e.config.group_count(); ++group) {
      const auto tier = [&](BlockId block) { return model::tier_of(e.config, group, block); };
      const BlockId now = node.second[group];
      if (now != kNoBlock && tier(now) < tier(then->second[group])) return true;
    }
    return false;
  });
}

constexpr Situation kOfFeatures[] = {
    {"all_drafts_rejected",
     [](const Evidence& e) { return done<Accept>(e) && done<Accept>(e)->draft_tokens == 0; }},
    {"rejected_draft_closed_an_entry", rejects_closed_entry},
    {"draft_state_accepted",
     [](const Evidence& e) {
       return has_kind(e, GroupKind::kSsm) && done<Accept>(e) && done<Accept>(e)->draft_tokens > 0;
     }},
    {"accept_moves_window",
     [](const Evidence& e) {
       return done<Accept>(e) && count_uses(e.after, true) < count_uses(e.before, true);
     }},
    {"hit_on_covering_sibling", hits_covering_sibling},
    {"partial_block_displaced", displaces_partial_block},
    {"copy_on_write",
     [](const Evidence& e) {
       return done<Resume>(e) && copies(e, e.commands.copies, GroupKind::kFull);
     }},
    {"hit_on_snapshot_inside_block",
     [](const Evidence& e) {
       return has_kind(e, GroupKind::kSsm) && e.result.hit_tokens % e.config.block_tokens != 0;
     }},
    {"fork_copies_ring",
     [](const Evidence& e) {
       return done<Fork>(e) && copies(e, e.commands.copies, GroupKind::kRing);
     }},
    {"fork_shares_uncommitted_block",
     [](const Evidence& e) {
       if (!done<Fork>(e)) return false;
       const RequestView& child = e.after.requests.at(done<Fork>(e)->child);
       return child.committed_tokens / e.config.block_tokens <
              child.history_tokens / e.config.block_tokens;
     }},
    {"miss_on_another_item", misses_on_item},
    {"held_block_offloaded", offloads_held_block},
    {"ring_onboarded",
     [](const Evidence& e) { return copies(e, e.commands.onboards, GroupKind::kRing); }},
    {"state_onboarded",
     [](const Evidence& e) { return copies(e, e.commands.onboards, GroupKind::kSsm); }},
    {"prefetch",
     [](const Evidence& e) { return done<Prefetch>(e) && !e.commands.onboards.empty(); }},
    {"host_block_dropped",
     [](const Evidence& e) {
       return !e.commands.offloads.empty() &&
              any_evicted(e, [&](const Prefix&, int32_t group, BlockId block) {
                return model::tier_of(e.config, group, block) == Tier::kHost;
              });
     }},
    {"host_block_replaced_by_commit", replaces_hosted_block},
    {"rebase_in_flight",
     [](const Evidence& e) { return done<Commit>(e) && is_in_flight(e) && rebases(e); }},
    {"preempted_in_flight", [](const Evidence& e) { return done<Suspend>(e) && is_in_flight(e); }},
    {"aborted_in_flight", [](const Evidence& e) { return done<Close>(e) && is_in_flight(e); }},
    {"commit_in_flight",
     [](const Evidence& e) {
       return done<Commit>(e) && is_in_flight(e) && e.before.tree != e.after.tree;
     }},
};

}  // namespace

std::span<const Situation> feature_situations() { return kOfFeatures; }

}  // namespace kvproof::properties
