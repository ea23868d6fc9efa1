#include "properties/cache/invariants.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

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

constexpr Level kInternal = Level::kInternal;
constexpr Level kContract = Level::kContract;
constexpr Level kRefinement = Level::kRefinement;
constexpr Stage kManager = Stage::kManager;
constexpr Stage kDevice = Stage::kDevice;

// So that the page cannot name another function than the one that runs.
#define CHECKED_BY(file, function) {"properties/" file, #function}, function
#define ON_EVERY_RANK(function) {"properties/device_checks.cc", #function}, on_every_rank<function>

constexpr Invariant kInvariants[] = {
    {"MODEL-7",
     kRefinement,
     Stage::kKernelsAlone,
     "each kernel alone, on bad input too, writes and reports exactly what the model says",
     {"∀ kernel k, input x: k(x) = M.k(x), in memory and in the error word",
      "A correct manager never hands a kernel a bad cell or slot, so histories alone leave the "
      "guards untested. One history in 31 checks this.",
      "",
      "A gather is given a cell that names a page past the pool. It copies from there and sets no "
      "error word."},
     {"properties/per_kernel/cases.cc", "kernels_agree"},
     nullptr,
     kernels_agree},

    {"INDEX-2",
     kInternal,
     kManager,
     "locking a block finds kBadPageIndex in its cell",
     {"lock(r, g, o) ⇒ cell(r, g, o) = -1 before",
      "A cell that is overwritten loses a lock, and its block then leaks or is read after it is "
      "reused.",
      "lock-sets-one-cell rebase-replaces-one-cell resume-restores-the-row "
      "bad-ordinal-has-no-cell"},
     {"impl/rules.h", "lock_finds"},
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "INDEX-2"); }},
    {"INDEX-3",
     kInternal,
     kManager,
     "releasing a lock finds its own block in the cell, or kBadPageIndex under kBadBlockOrdinal",
     {"release(r, g, o) ⇒ found = (o = -1 ? -1 : blk(r, g, o))",
      "It catches a release of the wrong block. Without the exemption, it fails for every request "
      "with a state.",
      "release-clears-one-cell rebase-replaces-one-cell suspend-clears-the-row "
      "bad-ordinal-has-no-cell"},
     {"impl/rules.h", "release_finds"},
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "INDEX-3"); }},
    {"TREE-3",
     kInternal,
     kManager,
     "every attached node can be reached from its scope's root, through whole blocks",
     {"∀ attached x: attached(parent(x)) ∧ whole(parent(x)) ∧ child(parent(x), tokens(x)) = x",
      "What is committed under a pruned node can never be hit, and a walk to the root from it "
      "follows a dead link."},
     {"impl/audit.cc", "attached_nodes_can_be_found"},
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "TREE-3"); }},
    {"BOOK-1",
     kInternal,
     kManager,
     "every count and link that the manager keeps agrees with a recount",
     {"∀ kept count k: k = recount(k); ∀ x, g: node(tree(x, g)) = x",
      "A count that drifts frees a block in use or keeps one for ever, long after the mistake."},
     {"impl/audit.cc", "audit"},
     [](const Evidence& evidence) { return manager_did_not_report(evidence, "BOOK-1"); }},

    {"OWN-1",
     kContract,
     kManager,
     "every block in use lies in its group's pool",
     {"∀ named b of group g: first_block ≤ b < num_blocks + host_blocks, in pool(g)",
      "Any other id is the null block, or someone else's memory."},
     CHECKED_BY("ownership_checks.cc", blocks_are_in_their_pool)},
    {"REQ-1",
     kContract,
     kManager,
     "a request has a table row to itself, and committed <= history <= scheduled <= capacity <= "
     "max_model_len",
     {"0 ≤ n(r) ≤ h(r) ≤ h(r) + a(r) ≤ c(r) ≤ max_model_len; r ≠ s ⇒ row(r) ≠ row(s)",
      "Every address is computed from these lengths, and two writers of one row undo each other's "
      "cells."},
     CHECKED_BY("request_checks.cc", lengths_are_ordered)},
    {"INDEX-4",
     kContract,
     kManager,
     "live ssm and ring blocks, and only they, are locked under kBadBlockOrdinal",
     {"o = -1 ⇔ the block is a live ring or state",
      "A live block at a real ordinal would be entered in a page table, shared and evicted like a "
      "page.",
      "bad-ordinal-has-no-cell"},
     CHECKED_BY("request_checks.cc", only_live_blocks_have_bad_ordinal)},
    {"REQ-2",
     kContract,
     kManager,
     "a request has every block that it can still read or write, locked if active and else held, "
     "and none past its capacity",
     {"paged g ∧ o < ⌈c(r)/B⌉ ∧ ¬stale(g, o, h(r)) ⇒ blk(r, g, o) exists; o ≥ ⌈c(r)/B⌉ ⇒ none\n"
      "resumed(r) ⇒ each ring and state exists; all of these are locked ⇔ active(r)",
      "A block that is given up too soon goes to another request while attention still reads it.",
      "window-reads-nothing-stale stale-range-never-shrinks"},
     CHECKED_BY("request_checks.cc", needed_blocks_are_pinned)},
    {"REQ-3",
     kContract,
     kManager,
     "a stale block is never locked, and is held only while a later commit could publish it",
     {"stale(g, o, h(r)) ∧ blk(r, g, o) exists ⇒ ¬locked ∧ committing(r) ∧ o ≥ ⌊n(r)/B⌋",
      "Otherwise a window's memory grows with the context, and the pool runs dry with nothing to "
      "show for it."},
     CHECKED_BY("request_checks.cc", stale_blocks_are_released)},
    {"REQ-4",
     kContract,
     kManager,
     "a request holds the snapshots that its hit ends at until its first resume, and no others",
     {"snapshots(r, g) = (¬resumed(r) ∧ h(r) > 0 ? {⌈h(r)/B⌉ - 1} : ∅), for each ssm group g",
      "A snapshot that is not held can be evicted between the hit and its copy. One that is held "
      "for longer pins a block for nothing."},
     CHECKED_BY("request_checks.cc", snapshots_are_held_until_resume)},
    {"REQ-5",
     kContract,
     kManager,
     "committed length and history never shrink, and a request that has stopped commits no more",
     {"n′(r) ≥ n(r) ∧ h′(r) ≥ h(r); ¬committing(r) ⇒ ¬committing′(r) ∧ n′(r) = n(r)",
      "Going back would write to blocks that others share, and a request that has stopped no "
      "longer has the stale blocks that a commit needs."},
     CHECKED_BY("request_checks.cc", requests_only_go_forward)},
    {"TIER-1",
     kContract,
     kManager,
     "every block of an active request is on the device",
     {"active(r) ⇒ ∀ g, o: tier(blk(r, g, o)) = device", "A table can name only device memory."},
     CHECKED_BY("ownership_checks.cc", active_blocks_are_on_device)},
    {"OWN-2",
     kContract,
     kManager,
     "a block serves one group and ordinal, and is not shared while it can be written",
     {"two claims on b ⇒ the same g and o, at most one node, and neither can write",
      "Two writers of one block, or a writer of a shared one, change another request's answer "
      "without any error."},
     CHECKED_BY("ownership_checks.cc", block_has_one_purpose)},
    {"TREE-1",
     kContract,
     kManager,
     "the tree holds exactly the nodes with a block at or below them",
     {"x ∈ tree ⇔ ∃ y at or below x, g: tree(y, g) exists",
      "Empty branches grow without bound, and a node without its parent cannot be found."},
     CHECKED_BY("ownership_checks.cc", tree_has_no_empty_branch)},
    {"TREE-2",
     kContract,
     kManager,
     "a block stays in the tree while a request that hit or committed all of it uses it",
     {"tree(x, g) = b = blk(r, g, o) = blk′(r, g, o) ∧ len(x) ≤ B⌊n(r)/B⌋ ⇒ tree′(x, g) = b",
      "Pruning a node that is in use loses its hits, and leaves its request committing under a "
      "dead node."},
     CHECKED_BY("ownership_checks.cc", used_block_is_never_evicted)},
    {"OWN-3",
     kContract,
     kManager,
     "every block is exactly one of free, droppable and in use",
     {"∀ pool, tier: free + |droppable| + |named by requests| = size; droppable = published ∖ "
      "named",
      "A block in no class has leaked. One in two is handed out twice."},
     CHECKED_BY("ownership_checks.cc", no_block_leaks)},
    {"REFUSE-1",
     kContract,
     kManager,
     "a refusal or a probe changes nothing and asks for no work",
     {"refused ∨ probe ⇒ state′ = state ∧ commands = ∅",
      "Schedulers retry after a refusal, so whatever one leaves behind piles up exactly when "
      "memory is short."},
     CHECKED_BY("request_checks.cc", refusal_changes_nothing)},
    {"REFUSE-2",
     kContract,
     kManager,
     "a refusal says why",
     {"refused ⇒ detail ≠ \"\"",
      "An engine's log has nothing else to tell a full pool from a full table or a wrong call."},
     CHECKED_BY("request_checks.cc", refusal_says_why)},
    {"STEP-1",
     kContract,
     kManager,
     "a step's batch continues each request where its last step ends",
     {"∀ row of r: (table row, first position) = (row(r), h(r) + a(r))",
      "A gap leaves tokens unwritten, and an overlap writes over tokens that may be shared."},
     CHECKED_BY("request_checks.cc", batch_is_the_step)},
    {"STEP-2",
     kContract,
     kManager,
     "a step keeps its table rows and the blocks that it reads or writes until it settles",
     {"r in an unsettled step ⇒ row′(r) = row(r) ∧ r keeps each block that the step uses",
      "The device runs behind the host, so a block freed on an abort is written after its next "
      "owner has it."},
     CHECKED_BY("request_checks.cc", unsettled_step_keeps_its_blocks)},
    {"INDEX-5",
     kContract,
     kManager,
     "an operation updates a table cell at most once",
     {"∀ updates u ≠ v of one operation: (g, row, o)(u) ≠ (g, row, o)(v)",
      "One launch applies them all, in no order."},
     CHECKED_BY("request_checks.cc", cell_is_updated_once)},

    {"MODEL-1",
     kRefinement,
     kManager,
     "hits and refusals are the model's",
     {"(outcome, hit) = M.(outcome, hit)",
      "A longer hit serves data of other tokens, or of none. A shorter one silently costs a "
      "prefill."},
     CHECKED_BY("refinement_checks.cc", results_agree)},
    {"MODEL-2",
     kRefinement,
     kManager,
     "each request has the model's state, lengths and places",
     {"∀ r: (state, n, h, a, c, {(g, o, locked)})(r) = M.(the same)",
      "A difference here is harmless at first, and would else be seen many operations later."},
     CHECKED_BY("refinement_checks.cc", requests_agree)},
    {"MODEL-3",
     kRefinement,
     kManager,
     "the tree has the model's nodes, with the same groups cached",
     {"{(x, g) : tree(x, g) exists} = {(x, g) : M.tree(x, g) exists}",
      "A node too few is a lost hit, and a block at the wrong node a wrong one."},
     CHECKED_BY("refinement_checks.cc", trees_agree)},
    {"MODEL-4",
     kRefinement,
     kManager,
     "blocks are shared exactly as in the model",
     {"∃ a bijection π for each pool: blk = π ∘ M.blk ∧ tree = π ∘ M.tree",
      "Less sharing wastes memory, and other sharing reads another prefix."},
     CHECKED_BY("refinement_checks.cc", sharing_agrees)},
    {"MODEL-6",
     kRefinement,
     kManager,
     "each block is in the same tier as in the model",
     {"∀ b: tier(π(b)) = M.tier(b)",
      "A block that is offloaded out of turn costs a transfer on the next hit."},
     CHECKED_BY("refinement_checks.cc", tiers_agree)},
    {"MODEL-5",
     kRefinement,
     kManager,
     "blocks would be evicted in the model's order",
     {"∀ pool, tier: droppable = π(M.droppable), as sequences",
      "A wrong order shows only as a lower hit rate."},
     CHECKED_BY("refinement_checks.cc", eviction_orders_agree)},

    {"EVENT-1",
     kContract,
     kManager,
     "replaying the KV events rebuilds the tree, with its tiers",
     {"replay(all events so far) = {(x, g, tier(tree(x, g)))}",
      "A router that mirrors the tree sends requests to where their prefix is not."},
     CHECKED_BY("ownership_checks.cc", events_rebuild_the_tree)},

    {"MEM-1",
     kContract,
     kDevice,
     "every access of a kernel is aligned and inside its buffer",
     {"∀ access of s bytes at i: 0 ≤ i ∧ i + s ≤ size(buffer) ∧ i mod alignment = 0",
      "A GPU lets most such accesses pass, and faults only with a certain allocation. So only the "
      "cpu backend checks this.",
      "column-in-row update-in-row slot-in-pool byte-in-page page-in-block ring-rows-are-distinct"},
     ON_EVERY_RANK(accesses_are_in_bounds)},
    {"MEM-2",
     kContract,
     kDevice,
     "in one launch, no warp writes what another reads or writes",
     {"∀ warps v ≠ w: writes(v) ∩ (reads(w) ∪ writes(w)) = ∅",
      "The result would depend on the card's scheduling. Only the cpu backend checks this."},
     ON_EVERY_RANK(warps_do_not_conflict)},
    {"INDEX-1",
     kContract,
     kDevice,
     "a table row holds the pages of the blocks that its request locks, and else kBadPageIndex",
     {"paged: table(g)[row(r)][f·o + j] = (locked(r, g, o) ? f·blk(r, g, o) + j : -1), for j < f\n"
      "ring, ssm: cell 0 is the locked live block, and cell i the state after the ith draft\n"
      "every other cell is -1",
      "A table in the wrong unit passes a short write and read-back, since both go to the same "
      "wrong place.",
      "expansion-keeps-address update-in-row drafts-have-own-cells lock-sets-one-cell "
      "release-clears-one-cell"},
     ON_EVERY_RANK(tables_expand_locked_blocks)},
    {"SLOT-1",
     kContract,
     kDevice,
     "no position leaves its table, and no page its pool",
     {"∀ lookup of position p: ⌊p/P⌋ < columns ∧ the cell names a page of the pool",
      "Past its row, a position reads the next request's cells.", "column-in-row slot-in-pool"},
     ON_EVERY_RANK(no_kernel_reports)},
    {"RANK-1",
     kContract,
     kDevice,
     "exactly one rank stores each token of a paged group, and attends to each that top-k lists",
     {"∀ paged g, p with a slot in the model: |{k : slot on rank k of p ≠ -1}| = 1",
      "A token on no rank is never attended to, and one on two counts twice.",
      "token-has-one-owner runs-keep-their-order"},
     CHECKED_BY("device_checks.cc", each_token_has_one_owner)},
    {"SLOT-2",
     kContract,
     kDevice,
     "each token maps to its own place in its request's block, and padding to none",
     {"full, window: slot(r, g, p) = B·blk(r, g, ⌊p/B⌋) + p mod B\n"
      "pooled: ⌊that/K⌋ if p closes an entry, else -1; ring: R·b + p mod R; ssm: b; padding: -1\n"
      "with ranks, B and p are the owner's, and other ranks have -1 for a paged group",
      "Writes go where the slot says, whoever owns that memory.",
      "expansion-keeps-address padding-has-no-address drafts-have-own-cells "
      "ring-rows-are-distinct"},
     ON_EVERY_RANK(slots_are_right)},
    {"DATA-1",
     kContract,
     kDevice,
     "attention reads what was written for that prefix",
     {"∀ p that r attends to: read(r, g, p) = stamp(scope(r), tokens(r)[0..p], g)",
      "This is what the cache is for. The rules before it only find the mistake sooner."},
     ON_EVERY_RANK(tokens_read_back)},
    {"DATA-2",
     kContract,
     kDevice,
     "a pooled entry is made of exactly its own tokens",
     {"∀ whole entry e: read(r, g, e) ≈ pool(tokens K·e .. K·e + K - 1)",
      "An entry made from a stale ring row looks plausible, and only makes top-k pick worse.",
      "gather-finds-the-entry ring-keeps-needed-rows ring-bound-is-exact values-avoid-scales"},
     ON_EVERY_RANK(entries_read_back)},
    {"DATA-3",
     kContract,
     kDevice,
     "a step starts from the SSM state of exactly its history",
     {"the state that a row from position p reads = stamp(scope(r), tokens(r)[0..p - 1], g)",
      "A state cannot be cut back or checked against its tokens, so every later token is wrong."},
     ON_EVERY_RANK(states_read_back)},
    {"TOPK-1",
     kContract,
     kDevice,
     "top-k yields the slots of the picked entries' tokens and of the open entry's, and no others",
     {"slots = [slot(r, g, p) : p in a picked entry or the open one, p ≤ query], padded with -1",
      "Attention masks only negative slots, so any other filler attends to someone else's token.",
      "top-k-lists-own-tokens top-k-in-own-pages"},
     ON_EVERY_RANK(top_k_selects_own_tokens)},
    {"MEM-3",
     kContract,
     kDevice,
     "an operation writes no cache memory but its own tokens, and blocks that it gives a new use",
     {"changed bytes ⊆ the step's own tokens ∪ the blocks that are given a new use",
      "A reader and a writer with the same mistake agree with each other, and overwrite a third "
      "party.",
      "rows-do-not-overlap page-in-block overlays-do-not-collide padding-has-no-address"},
     ON_EVERY_RANK(nothing_else_is_written)},

    {"RUN-1",
     kContract,
     Stage::kWholeRun,
     "the manager and kernels take every history without an exception, crash or hang",
     {"∀ history: it ends within the time-out, with no signal or exception",
      "A cache that crashes takes every request of its server with it. Only a campaign checks "
      "this, and replay with --timeout.",
      "", "create r0, resume r0, resize r0 to 7: the manager never returns from the resize."},
     {"campaigns/sandbox.cc", "call"}},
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
