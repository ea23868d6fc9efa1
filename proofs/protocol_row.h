// A request, as the steps in impl/protocol.h see it. Two ordinals stand for a row of any length:
// the one that is watched, and any other. Under kBadBlockOrdinal, a ring or a state is watched.
#pragma once

#include <functional>

#include "proofs/code.h"

namespace kvproof::proofs {

class ProtocolRow {
 public:
  enum class Watch : uint8_t { kList, kLiveBlock };

  ProtocolRow(Proof& proof, const Code& code, Watch watch = Watch::kList);

  // --- For obligations

  // Any state in which the invariant holds.
  void start(const Fact& locks_own);
  // Gives the request any length, any stale range, and so the locks that it has while it is active.
  // Returns whether it then locks the watched block.
  Fact start_request(bool active);
  // Claims the invariant, and that the other ordinal is as it was.
  void finish(const Fact& locks_own) const;

  Ordinal ordinal;
  BlockId own_block;
  bool claims_checks = true;  // That the manager's own checks pass.
  bool has_let_go = false;

  // --- For impl/protocol.h

  bool is_active() const { return active_; }
  void mark_active(bool active) { active_ = active; }
  I32 ordinals() const { return ordinals_; }
  BlockId cell(const Ordinal& /*place*/) const { return cell_; }
  BlockId block(const Ordinal& /*place*/) const { return own_block; }

  void lock(const Ordinal& place, const BlockId& block);
  void unlock(const Ordinal& place, const BlockId& block);
  template <bool kLocks>
  void turn_locks(int32_t /*group*/, const I32& first, const I32& end) {
    if (!watches_one_of(first, end)) return;
    kLocks ? lock(ordinal, own_block) : unlock(ordinal, own_block);
  }
  void without_table_updates(const std::function<void()>& body);

  void let_go(const Ordinal& place);
  void let_go_of_all(bool /*closes*/) { let_go(ordinal); }

  void for_each_live(auto visit) const {
    if (watch_ == Watch::kLiveBlock) visit(ordinal, own_block);
  }
  void for_each_list(auto visit) const {
    if (watch_ == Watch::kList) visit(0, sink_blocks_, stale_end_);
  }

  // How often the tables were told about the watched cell.
  int32_t table_updates() const { return table_updates_; }

 private:
  bool watches_one_of(const I32& first, const I32& end);
  CellAt cell_at();
  UpdateTables update_tables();

  Proof& proof_;
  const Code& code_;
  Watch watch_;
  I32 other_;
  I32 other_before_;  // What its cell held at the start.
  BlockId cell_;
  BlockId other_cell_;
  BlockId in_tables_;  // What the device's tables have for the watched block.
  int32_t table_updates_ = 0;
  Fact strays_ = false;
  bool active_ = true;
  I32 ordinals_;
  I32 sink_blocks_;
  I32 stale_end_;
};

}  // namespace kvproof::proofs
