#include "proofs/protocol_row.h"

namespace kvproof::proofs {
namespace {

Term named_if(const Fact& is_locked, const BlockId& block) {
  return choose(is_locked, block.value, kBadPageIndex.value);
}

}  // namespace

ProtocolRow::ProtocolRow(Proof& proof, const Code& code, Watch watch)
    : ordinal(watch == Watch::kList
                  ? any_int(proof, "ordinal", 0, kMaxModelLen)
                  : any_int(proof, "ordinal", kBadBlockOrdinal.value, kBadBlockOrdinal.value + 1)),
      own_block(any_int(proof, "block", 0)),
      proof_(proof),
      code_(code),
      watch_(watch),
      other_(any_int(proof, "other_ordinal", 0, kMaxModelLen)),
      other_before_(any_int(proof, "other_cell", kBadPageIndex.value)),
      other_cell_(other_before_) {
  proof.assume(other_.term != ordinal.value);
}

void ProtocolRow::start(const Fact& locks_own) {
  cell_.value = I32(named_if(locks_own && watch_ == Watch::kList, own_block));
  in_tables_.value = I32(named_if(locks_own, own_block));
}

Fact ProtocolRow::start_request(bool active) {
  active_ = active;
  ordinals_ = any_int(proof_, "ordinals", 0, kMaxModelLen + 1);
  sink_blocks_ = any_int(proof_, "sink_blocks", 0);
  stale_end_ = any_int(proof_, "stale_end", 0, kMaxModelLen + 1);
  const Term at = ordinal.value;
  Fact is_needed =
      watch_ == Watch::kLiveBlock || (at < ordinals_ && !in_range(at, sink_blocks_, stale_end_));
  start(is_needed && active);
  return is_needed;
}

void ProtocolRow::finish(const Fact& locks_own) const {
  const I32& at = ordinal.value;
  proof_.claim(!strays_, {"a step at ordinal {} touches a cell that is not its own", {at}});
  proof_.claim(cell_.value.term == named_if(locks_own && watch_ == Watch::kList, own_block),
               {"the cell of ordinal {} is left at {}", {at, cell_.value}});
  proof_.claim(in_tables_.value.term == named_if(locks_own, own_block),
               {"the tables are left with {} for ordinal {}", {in_tables_.value, at}});
  proof_.claim(other_cell_.value.term == other_before_,
               {"a step at ordinal {} leaves the cell of ordinal {} at {}",
                {at, other_, other_cell_.value}});
}

void ProtocolRow::lock(const Ordinal& place, const BlockId& block) {
  const BlockId found = cell_;
  const bool is_sound = code_.take_lock(code_, place, block, cell_at(), update_tables());
  if (!claims_checks) return;
  proof_.claim(is_sound, {"locking block {} at ordinal {} finds {} and fails its check",
                          {block.value, place.value, found.value}});
}

void ProtocolRow::unlock(const Ordinal& place, const BlockId& block) {
  const BlockId found = cell_;
  const bool is_sound = code_.release_lock(code_, place, block, cell_at(), update_tables());
  if (!claims_checks) return;
  proof_.claim(is_sound,
               {"releasing block {} at ordinal {} finds {} and fails its check",
                {block.value, place.value, found.value}},
               {"expect kBadPageIndex under kBadBlockOrdinal, and the block itself elsewhere"});
}

void ProtocolRow::without_table_updates(const std::function<void()>& body) {
  const BlockId in_tables = in_tables_;
  const int32_t updates = table_updates_;
  body();
  in_tables_ = in_tables;
  table_updates_ = updates;
}

void ProtocolRow::let_go(const Ordinal& place) {
  has_let_go = true;
  proof_.claim(
      cell_.value.term == kBadPageIndex.value && in_tables_.value.term == kBadPageIndex.value,
      {"block {} is let go while it is still locked at ordinal {}",
       {own_block.value, place.value}});
}

bool ProtocolRow::watches_one_of(const I32& first, const I32& end) {
  proof_.claim(implies(first.term < end, first.term >= 0 && end.term <= ordinals_),
               {"the ordinals from {} up to {} leave a row of {}", {first, end, ordinals_}});
  return proof_.branch(in_range(ordinal.value, first, end));
}

CellAt ProtocolRow::cell_at() {
  return [this](const Ordinal& at) -> BlockId& {
    strays_ = strays_ || at.value.term < 0 || at.value.term != ordinal.value;
    return at.value == other_ ? other_cell_ : cell_;
  };
}

UpdateTables ProtocolRow::update_tables() {
  return [this](const BlockId& block) {
    in_tables_ = block;
    ++table_updates_;
  };
}

}  // namespace kvproof::proofs
