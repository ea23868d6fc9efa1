#include "proofs/obligations.h"

#include "proofs/lemmas.h"

namespace kvproof::proofs {
namespace {

bool always(const Case& /*one*/) { return true; }
bool paged(const Case& one) { return is_paged(one.shape.kind); }
bool with_entries(const Case& one) { return has_entries(one.shape.kind); }
bool unpaged(const Case& one) { return !paged(one); }

bool stored_whole(const Case& one) {
  return one.shape.kind != GroupKind::kPooled && one.shape.kind != GroupKind::kRing;
}

template <GroupKind kKind>
bool is(const Case& one) {
  return one.shape.kind == kKind;
}

constexpr auto kFull = is<GroupKind::kFull>;
constexpr auto kWindow = is<GroupKind::kWindow>;
constexpr auto kPooled = is<GroupKind::kPooled>;
constexpr auto kRing = is<GroupKind::kRing>;

void order_lemma(Proof& proof, const Code& /*code*/) {
  const Term x = proof.any_integer("x");
  const Term y = proof.any_integer("y");
  proof.claim(multiples_are_ordered(x, y, proof.any_integer("step")), {"the lemma is false"});
}

void division_lemma(Proof& proof, const Code& /*code*/) {
  const Term x = proof.any_integer("x");
  const Term divisor = proof.any_integer("divisor");
  const Term product = proof.any_integer("product");
  proof.assume(divisor > 0 && product == x * divisor);
  // This rests on the lemma before it, which rests on nothing.
  proof.hint(multiples_are_ordered(x, product / divisor, divisor));
  proof.claim(product / divisor == x, {"the lemma is false"});
}

const Obligation kObligations[] = {
    {"expansion-keeps-address",
     "through the expanded table, a token lands in its own page, row and slot of its block", always,
     expansion_keeps_address},
    {"column-in-row", "every position below max_model_len has a cell in its request's own row",
     always, column_in_row},
    {"update-in-row",
     "an update is taken exactly if it is in range, and writes only its own cells and pages",
     always, update_in_row},
    {"gather-finds-the-entry", "an entry is read from where the token that closed it wrote it",
     with_entries, gather_finds_the_entry},
    {"slot-in-pool",
     "whatever a cell or a slot holds, it leads to a row of a page of the pool, or nowhere", always,
     slot_in_pool},
    {"padding-has-no-address", "a negative row, position, cell or slot produces no address", always,
     padding_has_no_address},
    {"drafts-have-own-cells",
     "the state after each draft has a cell of its own, and all else is written where it is read",
     always, drafts_have_own_cells},
    {"token-has-one-owner", "with any ranks and interleave, exactly one rank stores a token", paged,
     nullptr, token_has_one_owner},
    {"runs-keep-their-order",
     "a rank stores the runs dealt to it one after another, so each stays in its own block", paged,
     nullptr, runs_keep_their_order},
    {"rank-has-every-block", "a rank's table is laid out for its share of every block of a request",
     paged, nullptr, rank_has_every_block},
    {"blocks-hold-the-tokens",
     "the manager counts exactly the blocks in which the kernels look for a request's tokens",
     paged, nullptr, blocks_hold_the_tokens},

    {"byte-in-page", "every byte of a row lies inside its page", always, byte_in_page},
    {"rows-do-not-overlap", "the rows, heads and channels of a page all have bytes of their own",
     always, rows_do_not_overlap},
    {"values-avoid-scales", "no value of an entry lies on any scale", kPooled, values_avoid_scales},
    {"page-in-block", "each page has its own part of its block's stride, inside the tensor", always,
     page_in_block},
    {"overlays-do-not-collide", "in one tensor, different blocks of any groups share no byte",
     always, overlays_do_not_collide},
    {"copy-moves-its-block",
     "in either tier, a copy moves every byte that its block uses, and none of another block",
     always, copy_moves_its_block},
    {"runs-keep-their-heads",
     "heads that move as one run of bytes land where each would alone, in a page and a dense array",
     stored_whole, nullptr, runs_keep_their_heads},

    {"pieces-cover-once", "the pieces of a launch or of a copy have each element exactly once",
     always, nullptr, pieces_cover_once},
    {"grid-cells-are-distinct", "each row and column of a dense array has an element of its own",
     always, nullptr, grid_cells_are_distinct},
    {"element-finds-its-row", "the search in a batch ends at the element's own row and position",
     always, nullptr, element_finds_its_row},

    {"entry-items-cover-once", "exactly one item looks at each token that may close an entry",
     kPooled, nullptr, entry_items_cover_once},
    {"entry-has-one-maker",
     "each entry that a row closes is made exactly once, also if an earlier step began it", kPooled,
     nullptr, entry_has_one_maker},
    {"entry-reads-its-tokens",
     "an entry reads its own tokens, from the batch if they are there and else from the ring",
     kPooled, nullptr, entry_reads_its_tokens},
    {"ring-gets-the-last-tokens", "a step stores exactly the last R tokens of a row in its ring",
     kRing, nullptr, ring_gets_the_last_tokens},
    {"lanes-cover-the-channels", "each channel has one lane, which reads its key, gate and bias",
     kPooled, nullptr, lanes_cover_the_channels},
    {"tiles-cover-the-entries", "a gather moves each tile of an entry to its own place", kPooled,
     nullptr, tiles_cover_the_entries},

    {"ring-rows-are-distinct", "the last R tokens have different rows, all inside the ring", kRing,
     ring_rows_are_distinct},
    {"ring-keeps-needed-rows",
     "no token or draft overwrites a row of the open entry, however many drafts are accepted",
     kRing, ring_keeps_needed_rows},
    {"ring-bound-is-exact", "any ring with R < K + S - 1 overwrites a row that is needed", kRing,
     nullptr, ring_bound_is_exact},
    {"window-reads-nothing-stale", "no later query attends to a token of a stale block", kWindow,
     window_reads_nothing_stale},
    {"stale-range-never-shrinks", "a stale block stays stale as the history grows", kWindow,
     stale_range_never_shrinks},

    {"top-k-lists-own-tokens",
     "a query lists exactly the tokens of the picks that it can see and of its open entry", kPooled,
     top_k_lists_own_tokens},
    {"top-k-in-own-pages", "a translated token lies in a page of the request's own row, or is -1",
     kFull, top_k_in_own_pages},
    {"top-k-stays-in-its-row", "each stretch of a query's list is read and written inside its row",
     kFull, nullptr, top_k_stays_in_its_row},
    {"plain-table-is-unchanged", "the fast path of top-k, which shifts, sees the table as it is",
     kFull, nullptr, plain_table_is_unchanged},
    {"fast-top-k-agrees",
     "the fast path gives the general path's slot, and gives up exactly if there is none", kFull,
     nullptr, fast_top_k_agrees},

    {"lock-sets-one-cell", "after the step that locks, cells still name exactly the locked blocks",
     paged, nullptr, lock_sets_one_cell},
    {"release-clears-one-cell",
     "after the step that releases, cells still name exactly the locked blocks", paged, nullptr,
     release_clears_one_cell},
    {"rebase-replaces-one-cell",
     "after the step that moves a lock, cells still name exactly the locked blocks", paged, nullptr,
     rebase_replaces_one_cell},
    {"suspend-clears-the-row",
     "the step that suspends or closes clears every cell before it lets go of a block", paged,
     nullptr, suspend_clears_the_row},
    {"resume-restores-the-row",
     "after the step that resumes, cells name exactly the blocks that are not stale", paged,
     nullptr, resume_restores_the_row},
    {"bad-ordinal-has-no-cell",
     "a lock and a release under kBadBlockOrdinal pass their checks and touch no cell", unpaged,
     nullptr, bad_ordinal_has_no_cell},

    {"multiples-are-ordered", "lemma: if x < y and s >= 0, then x*s + s <= y*s", always, nullptr,
     order_lemma},
    {"division-is-exact", "lemma: if d > 0, then (x*d) / d = x", always, nullptr, division_lemma},
};

}  // namespace

std::span<const Obligation> obligations() { return kObligations; }

}  // namespace kvproof::proofs
