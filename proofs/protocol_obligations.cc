// The page-index protocol, by induction. The invariant: a cell names a block exactly while the
// request locks that block at that ordinal. It holds at first, since a new request is suspended and
// its cells are -1.
//
// Each obligation is one step on one ordinal, from any state in which the invariant holds. Only the
// exchange of a cell and the two checks are the manager's own code. All else is restated by hand
// from impl/page_index_inl.h and impl/cache_manager_inl.h, and does not follow changes there.
#include <functional>

#include "proofs/obligations.h"

namespace kvproof::proofs {
namespace {

using Locks = std::function<Fact(const Term& ordinal)>;

// Two ordinals stand for a row of any length: the one that a step changes, and any other.
class Row {
 public:
  Row(Proof& proof, const Code& code, const Term& least_ordinal = 0)
      : ordinal(any_int(proof, "ordinal", least_ordinal, kMaxModelLen)),
        block(any_int(proof, "block", 0)),
        proof_(proof),
        code_(code),
        other_(any_int(proof, "other_ordinal", 0, kMaxModelLen)),
        other_block_(any_int(proof, "other_block", 0)) {
    proof.assume(other_.term != ordinal);
  }

  void start(const Locks& locks) {
    cell_.value = I32(named(locks(ordinal), block));
    other_cell_.value = I32(named(locks(other_), other_block_));
  }

  // Any state of a request. Returns whether it locks the other ordinal.
  Fact start_anywhere(const Fact& locks_own) {
    const Fact locks_other = proof_.any("locks_other", 0, 1) == 1;
    start([&](const Term& at) {
      return (at == ordinal && locks_own) || (at != ordinal && locks_other);
    });
    return locks_other;
  }

  void lock() {
    const BlockId found = exchange(BlockId{block});
    proof_.claim(code_.lock_finds(found),
                 {"locking block {} at ordinal {} finds {} and fails its check",
                  {block, ordinal, found.value}});
  }

  void unlock() {
    const BlockId found = exchange(BlockId{kNoBlock.value});
    proof_.claim(code_.release_finds(Ordinal{ordinal}, BlockId{block}, found),
                 {"releasing block {} at ordinal {} finds {} and fails its check",
                  {block, ordinal, found.value}},
                 {"expect kBadPageIndex under kBadBlockOrdinal, and the block itself elsewhere"});
  }

  void finish(const Fact& locks_own, const Fact& locks_other) const {
    proof_.claim(!strays_, {"a step at ordinal {} touches a cell that is not its own", {ordinal}});
    proof_.claim(cell_.value.term == named(locks_own, block),
                 {"the cell of ordinal {} is left at {}", {ordinal, cell_.value}});
    proof_.claim(other_cell_.value.term == named(locks_other, other_block_),
                 {"a step at ordinal {} leaves the cell of ordinal {} at {}",
                  {ordinal, other_, other_cell_.value}});
  }
  void finish(const Locks& locks) const { finish(locks(ordinal), locks(other_)); }

  I32 ordinal;
  I32 block;

 private:
  static Term named(const Fact& is_locked, const Term& id) {
    return choose(is_locked, id, kBadPageIndex.value);
  }

  BlockId exchange(const BlockId& with) {
    return code_.exchange_cell(Ordinal{ordinal}, with, [&](const Ordinal& at) -> BlockId& {
      strays_ = strays_ || at.value.term < 0 || at.value.term != ordinal;
      return at.value == other_ ? other_cell_ : cell_;
    });
  }

  Proof& proof_;
  const Code& code_;
  I32 other_;
  I32 other_block_;
  BlockId cell_;
  BlockId other_cell_;
  Fact strays_ = false;
};

// The ordinals of a request, one of which a loop has reached.
struct Ordinals {
  Ordinals(Proof& proof, const Term& reached)
      : count(proof.any("ordinals", reached + 1, kMaxModelLen)),
        stale_begin(proof.any("stale_begin", 0, kMaxModelLen)),
        stale_end(proof.any("stale_end", 0, kMaxModelLen)) {}

  Fact is_stale(const Term& at) const { return in_range(at, stale_begin, stale_end); }
  // What an active request locks.
  Fact is_live(const Term& at) const { return at < count && !is_stale(at); }

  Term count;
  Term stale_begin;
  Term stale_end;
};

}  // namespace

// As `resize` does for a new ordinal.
void lock_sets_one_cell(Proof& proof, const Code& code) {
  Row row(proof, code);
  const Fact locks_other = row.start_anywhere(false);
  row.lock();
  row.finish(true, locks_other);
}

// As `settle`, `resize` and `close` do. A block that is only held has no lock to release.
void release_clears_one_cell(Proof& proof, const Code& code) {
  Row row(proof, code);
  const Fact is_locked = proof.any("is_locked", 0, 1) == 1;
  const Fact locks_other = row.start_anywhere(is_locked);
  if (proof.branch(is_locked)) row.unlock();
  row.finish(false, locks_other);
}

void rebase_replaces_one_cell(Proof& proof, const Code& code) {
  Row row(proof, code);
  const Fact is_locked = proof.any("is_locked", 0, 1) == 1;
  const Fact locks_other = row.start_anywhere(is_locked);
  const bool moves_lock = proof.branch(is_locked);
  if (moves_lock) row.unlock();
  row.block = any_int(proof, "shared_block", 0);
  if (moves_lock) row.lock();
  row.finish(is_locked, locks_other);
}

// One turn of the loop over ordinals. Before the first turn the locks are those of an active
// request, and after the last there are none.
void suspend_clears_the_row(Proof& proof, const Code& code) {
  Row row(proof, code);
  const Ordinals all(proof, row.ordinal);
  row.start([&](const Term& at) { return all.is_live(at) && at >= row.ordinal; });
  if (!proof.branch(all.is_stale(row.ordinal))) row.unlock();
  row.finish([&](const Term& at) { return all.is_live(at) && at > row.ordinal; });
}

// The same for `resume`: it starts with no locks, and ends with those of an active request.
void resume_restores_the_row(Proof& proof, const Code& code) {
  Row row(proof, code);
  const Ordinals all(proof, row.ordinal);
  row.start([&](const Term& at) { return all.is_live(at) && at < row.ordinal; });
  if (!proof.branch(all.is_stale(row.ordinal))) row.lock();
  row.finish([&](const Term& at) { return all.is_live(at) && at <= row.ordinal; });
}

void bad_ordinal_has_no_cell(Proof& proof, const Code& code) {
  Row row(proof, code, kBadBlockOrdinal.value);
  proof.assume(row.ordinal.term == kBadBlockOrdinal.value);
  const Fact locks_other = row.start_anywhere(false);
  row.lock();
  row.finish(false, locks_other);
  row.unlock();
  row.finish(false, locks_other);
}

}  // namespace kvproof::proofs
