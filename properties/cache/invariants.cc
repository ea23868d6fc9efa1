#include "properties/cache/invariants.h"

#include <absl/strings/str_cat.h>

#include "properties/cache/checks.h"
#include "properties/cache/per_kernel/cases.h"

namespace kvproof::properties {
namespace {

Violation manager_did_not_report(const Evidence& evidence, std::string_view id) {
  if (evidence.result.outcome != Outcome::kFailedCheck || evidence.result.detail != id) return {};
  return "the manager's own check failed";
}

template <Violation (*kCheck)(const Evidence&, const DeviceEvidence&)>
Violation on_every_rank(const Evidence& evidence) {
  for (const DeviceEvidence& device : evidence.ranks) {
    if (const Violation violation = kCheck(evidence, device)) {
      return evidence.config.ranks == 1 ? *violation
                                        : absl::StrCat("rank ", device.rank, ", ", *violation);
    }
  }
  return {};
}

constexpr Stage kManager = Stage::kManager;
constexpr Stage kDevice = Stage::kDevice;

#define NAMED(function) #function, function
#define IN_A_SWEEP(function) #function, function, nullptr, Need::kSweep
#define WHEN_BLOCKS_MOVE(function) #function, function, nullptr, Need::kMovedBlocks
#define ON_EVERY_RANK(function) #function, on_every_rank<function>

constexpr Invariant kInvariants[] = {
    {"MODEL-7", Stage::kKernelsAlone, nullptr, nullptr, kernels_agree},
    {"INDEX-2", kManager, nullptr,
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "INDEX-2"); }},
    {"INDEX-3", kManager, nullptr,
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "INDEX-3"); }},
    {"TREE-3", kManager, nullptr,
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "TREE-3"); }},
    {"BOOK-1", kManager, nullptr,
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "BOOK-1"); }},
    {"OWN-1", kManager, NAMED(blocks_are_in_their_pool)},
    {"REQ-1", kManager, NAMED(lengths_are_ordered)},
    {"INDEX-4", kManager, NAMED(only_live_blocks_have_bad_ordinal)},
    {"REQ-2", kManager, NAMED(needed_blocks_are_pinned)},
    {"REQ-3", kManager, NAMED(stale_blocks_are_released)},
    {"REQ-4", kManager, NAMED(snapshots_are_held_until_resume)},
    {"REQ-5", kManager, NAMED(requests_only_go_forward)},
    {"TIER-1", kManager, NAMED(active_blocks_are_on_device)},
    {"OWN-2", kManager, WHEN_BLOCKS_MOVE(block_has_one_purpose)},
    {"TREE-1", kManager, IN_A_SWEEP(tree_has_no_empty_branch)},
    {"TREE-2", kManager, IN_A_SWEEP(used_block_is_never_evicted)},
    {"OWN-3", kManager, IN_A_SWEEP(no_block_leaks)},
    {"REFUSE-1", kManager, NAMED(refusal_changes_nothing)},
    {"REFUSE-2", kManager, NAMED(refusal_says_why)},
    {"STEP-1", kManager, NAMED(batch_is_the_step)},
    {"STEP-2", kManager, NAMED(unsettled_step_keeps_its_blocks)},
    {"INDEX-5", kManager, NAMED(cell_is_updated_once)},
    {"MODEL-1", kManager, NAMED(results_agree)},
    {"MODEL-2", kManager, NAMED(requests_agree)},
    {"MODEL-3", kManager, IN_A_SWEEP(trees_agree)},
    {"MODEL-4", kManager, IN_A_SWEEP(sharing_agrees)},
    {"MODEL-6", kManager, NAMED(tiers_agree)},
    {"MODEL-5", kManager, IN_A_SWEEP(eviction_orders_agree)},
    {"EVENT-1", kManager, NAMED(events_rebuild_the_tree)},
    {"MEM-1", kDevice, ON_EVERY_RANK(accesses_are_in_bounds)},
    {"MEM-2", kDevice, ON_EVERY_RANK(warps_do_not_conflict)},
    {"INDEX-1", kDevice, ON_EVERY_RANK(tables_expand_locked_blocks)},
    {"SLOT-1", kDevice, ON_EVERY_RANK(no_kernel_reports)},
    {"RANK-1", kDevice, NAMED(each_token_has_one_owner)},
    {"SLOT-2", kDevice, ON_EVERY_RANK(slots_are_right)},
    {"DATA-1", kDevice, ON_EVERY_RANK(tokens_read_back)},
    {"DATA-2", kDevice, ON_EVERY_RANK(entries_read_back)},
    {"DATA-3", kDevice, ON_EVERY_RANK(states_read_back)},
    {"TOPK-1", kDevice, ON_EVERY_RANK(top_k_selects_own_tokens)},
    {"MEM-3", kDevice, ON_EVERY_RANK(nothing_else_is_written)},
};

}  // namespace

std::span<const Invariant> invariants() { return kInvariants; }

}  // namespace kvproof::properties
