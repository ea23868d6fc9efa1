// The page-index protocol, by induction. The invariant: a cell, and with it the device's tables,
// names a block exactly while the request locks that block at that ordinal. It holds at first,
// since a new request is suspended and its cells are -1.
//
// Each obligation runs one step of impl/protocol.h, from any state in which the invariant holds.
// Which operation takes which step, and at which ordinals, is only tested.
#include "proofs/obligations.h"
#include "proofs/protocol_row.h"

namespace kvproof::proofs {
namespace {

using Watch = ProtocolRow::Watch;

ProtocolRow any_block_of_a_request(Proof& proof, const Code& code) {
  const bool is_in_list = proof.either();
  ProtocolRow row(proof, code, is_in_list ? Watch::kList : Watch::kLiveBlock);
  row.claims_checks = is_in_list;  // The others are for `bad_ordinal_has_no_cell`.
  return row;
}

}  // namespace

void lock_sets_one_cell(Proof& proof, const Code& code) {
  ProtocolRow row(proof, code);
  row.start(false);
  row.lock(row.ordinal, row.own_block);
  row.finish(true);
}

void release_clears_one_cell(Proof& proof, const Code& code) {
  ProtocolRow row(proof, code);
  row.start(proof.any("is_locked", 0, 1) == 1);
  code.release_block(row, row.ordinal);
  row.finish(false);
  proof.claim(row.has_let_go, {"the request keeps block {}", {row.own_block.value}});
}

void rebase_replaces_one_cell(Proof& proof, const Code& code) {
  ProtocolRow row(proof, code);
  row.start(true);
  const BlockId shared{any_int(proof, "shared_block", 0)};
  code.move_lock(row, row.ordinal, row.own_block, shared);
  row.own_block = shared;
  row.finish(true);
  proof.claim(row.table_updates() == 1,
              {"one operation updates a cell {} times", {row.table_updates()}});
}

// A close takes the same step, and may find the request suspended already.
void suspend_clears_the_row(Proof& proof, const Code& code) {
  ProtocolRow row = any_block_of_a_request(proof, code);
  const bool closes = proof.either();
  row.start_request(!closes || proof.either());
  code.leave_row(row, closes);
  row.finish(false);
  proof.claim(!row.is_active() && row.has_let_go, {"the request has not left"});
}

// A fork takes the same step for its child.
void resume_restores_the_row(Proof& proof, const Code& code) {
  ProtocolRow row = any_block_of_a_request(proof, code);
  const Fact is_needed = row.start_request(false);
  code.activate(row);
  row.finish(is_needed);
  proof.claim(row.is_active(), {"the request is still suspended"});
}

void bad_ordinal_has_no_cell(Proof& proof, const Code& code) {
  ProtocolRow row(proof, code, Watch::kLiveBlock);
  row.start(false);
  row.lock(row.ordinal, row.own_block);
  row.finish(true);
  row.unlock(row.ordinal, row.own_block);
  row.finish(false);
}

}  // namespace kvproof::proofs
