#include "properties/invariants.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "properties/checks.h"
#include "properties/per_kernel/cases.h"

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

constexpr Level kInternal = Level::kInternal;
constexpr Level kContract = Level::kContract;
constexpr Level kRefinement = Level::kRefinement;
constexpr Stage kManager = Stage::kManager;
constexpr Stage kDevice = Stage::kDevice;

constexpr Invariant kInvariants[] = {
    {"MODEL-7", kRefinement, Stage::kKernelsAlone,
     "each kernel alone, on bad input too, writes and reports exactly what the model says", nullptr,
     kernels_agree},

    {"INDEX-2", kInternal, kManager, "locking a block finds kBadPageIndex in its cell",
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "INDEX-2"); }},
    {"INDEX-3", kInternal, kManager,
     "releasing a lock finds its own block in the cell, or kBadPageIndex under kBadBlockOrdinal",
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "INDEX-3"); }},
    {"TREE-3", kInternal, kManager, "every attached node can be reached from its scope's root",
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "TREE-3"); }},
    {"BOOK-1", kInternal, kManager, "every count that the manager keeps equals a recount",
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "BOOK-1"); }},

    {"OWN-1", kContract, kManager, "every block in use lies in its group's pool",
     blocks_are_in_their_pool},
    {"REQ-1", kContract, kManager,
     "a request has a table row to itself, and committed <= history <= scheduled <= capacity <= "
     "max_model_len",
     lengths_are_ordered},
    {"INDEX-4", kContract, kManager,
     "live ssm and ring blocks, and only they, are locked under kBadBlockOrdinal",
     only_live_blocks_have_bad_ordinal},
    {"REQ-2", kContract, kManager,
     "a request has every block that it can still read or write, locked if active and else held, "
     "and none past its capacity",
     needed_blocks_are_pinned},
    {"REQ-3", kContract, kManager,
     "a stale block is never locked, and is held only while a later commit could publish it",
     stale_blocks_are_released},
    {"TIER-1", kContract, kManager, "every block of an active request is on the device",
     active_blocks_are_on_device},
    {"OWN-2", kContract, kManager,
     "a block serves one group and ordinal, and is not shared while it can be written",
     block_has_one_purpose},
    {"TREE-1", kContract, kManager,
     "the tree holds exactly the nodes with a block at or below them", tree_has_no_empty_branch},
    {"TREE-2", kContract, kManager,
     "a block stays in the tree while a request that hit or committed all of it uses it",
     used_block_is_never_evicted},
    {"OWN-3", kContract, kManager, "every block is exactly one of free, droppable and in use",
     no_block_leaks},
    {"REFUSE-1", kContract, kManager, "a refusal or a probe changes nothing and asks for no work",
     refusal_changes_nothing},
    {"REFUSE-2", kContract, kManager, "a refusal says why", refusal_says_why},
    {"STEP-1", kContract, kManager,
     "a step's batch continues each request where its last step ends", batch_is_the_step},
    {"STEP-2", kContract, kManager,
     "a step keeps its table rows and the blocks that it reads or writes until it settles",
     unsettled_step_keeps_its_blocks},
    {"INDEX-5", kContract, kManager, "an operation updates a table cell at most once",
     cell_is_updated_once},

    {"MODEL-1", kRefinement, kManager, "hits and refusals are the model's", results_agree},
    {"MODEL-2", kRefinement, kManager, "each request has the model's state, lengths and places",
     requests_agree},
    {"MODEL-3", kRefinement, kManager,
     "the tree has the model's nodes, with the same groups cached", trees_agree},
    {"MODEL-4", kRefinement, kManager, "blocks are shared exactly as in the model", sharing_agrees},
    {"MODEL-6", kRefinement, kManager, "each block is in the same tier as in the model",
     tiers_agree},
    {"MODEL-5", kRefinement, kManager, "blocks would be evicted in the model's order",
     eviction_orders_agree},

    {"EVENT-1", kContract, kManager, "replaying the KV events rebuilds the tree, with its tiers",
     events_rebuild_the_tree},

    {"MEM-1", kContract, kDevice, "every access of a kernel is aligned and inside its buffer",
     on_every_rank<accesses_are_in_bounds>},
    {"MEM-2", kContract, kDevice, "in one launch, no warp writes what another reads or writes",
     on_every_rank<warps_do_not_conflict>},
    {"INDEX-1", kContract, kDevice,
     "a table row holds the pages of the blocks that its request locks, and else kBadPageIndex",
     on_every_rank<tables_expand_locked_blocks>},
    {"SLOT-1", kContract, kDevice, "no position leaves its table, and no page its pool",
     on_every_rank<no_kernel_reports>},
    {"RANK-1", kContract, kDevice,
     "exactly one rank stores each token of a paged group, and attends to each that top-k lists",
     each_token_has_one_owner},
    {"SLOT-2", kContract, kDevice,
     "each token maps to its own place in its request's block, and padding to none",
     on_every_rank<slots_are_right>},
    {"DATA-1", kContract, kDevice, "attention reads what was written for that prefix",
     on_every_rank<tokens_read_back>},
    {"DATA-2", kContract, kDevice, "a pooled entry is made of exactly its own tokens",
     on_every_rank<entries_read_back>},
    {"DATA-3", kContract, kDevice, "a step starts from the SSM state of exactly its history",
     on_every_rank<states_read_back>},
    {"TOPK-1", kContract, kDevice,
     "top-k yields the slots of the picked entries' tokens and of the open entry's, and no others",
     on_every_rank<top_k_selects_own_tokens>},
    {"MEM-3", kContract, kDevice,
     "an operation writes no cache memory but its own tokens, and blocks that it gives a new use",
     on_every_rank<nothing_else_is_written>},

    {"RUN-1", kContract, Stage::kWholeRun,
     "the manager and kernels take every history without an exception, crash or hang"},
};

}  // namespace

const char* name_of(Level level) {
  constexpr const char* kNames[] = {"internal", "contract", "refinement"};
  return kNames[static_cast<int>(level)];
}

std::span<const Invariant> invariants() { return kInvariants; }

const Invariant* find_invariant(std::string_view id) {
  const auto* found = std::ranges::find(kInvariants, id, &Invariant::id);
  return found == std::end(kInvariants) ? nullptr : found;
}

}  // namespace kvproof::properties
