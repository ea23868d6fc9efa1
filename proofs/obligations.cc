#include "proofs/obligations.h"

#include "proofs/lemmas.h"

namespace kvproof::proofs {
namespace {

bool always(const Case& /*one*/) { return true; }
bool paged(const Case& one) { return is_paged(one.shape.kind); }
bool with_entries(const Case& one) { return has_entries(one.shape.kind); }
bool unpaged(const Case& one) { return !paged(one); }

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

    {"byte-in-page", "every byte of a row lies inside its page", always, byte_in_page},
    {"rows-do-not-overlap", "the rows, heads and channels of a page all have bytes of their own",
     always, rows_do_not_overlap},
    {"values-avoid-scales", "no value of an entry lies on any scale", kPooled, values_avoid_scales},
    {"page-in-block", "each page has its own part of its block's stride, inside the tensor", always,
     page_in_block},
    {"overlays-do-not-collide", "in one tensor, different blocks of any groups share no byte",
     always, overlays_do_not_collide},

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

    {"lock-sets-one-cell", "after a lock, cells still name exactly the locked blocks", paged,
     nullptr, lock_sets_one_cell},
    {"release-clears-one-cell", "after a release, cells still name exactly the locked blocks",
     paged, nullptr, release_clears_one_cell},
    {"rebase-replaces-one-cell", "after a rebase, cells still name exactly the locked blocks",
     paged, nullptr, rebase_replaces_one_cell},
    {"suspend-clears-the-row", "after a suspend, no cell names a block", paged, nullptr,
     suspend_clears_the_row},
    {"resume-restores-the-row", "after a resume, cells name exactly the blocks that are not stale",
     paged, nullptr, resume_restores_the_row},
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
