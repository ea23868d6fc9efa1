// The manager's decisions that engines have got wrong. They are a template parameter so that the
// checks can be shown to fail on other ones, and so that a prover can use the same text.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "impl/radix_tree.h"
#include "kvproof/units.h"

namespace kvproof::impl {

enum class Stop : uint8_t { kFinalCommit, kStopCommitting };

struct SoundRules {
  // Whether a node without children goes, now that `evicted_group` has lost a block at or below it.
  static bool may_prune(std::span<const Handle> blocks, int32_t /*evicted_group*/) {
    return std::ranges::count(blocks, kNoHandle) == std::ssize(blocks);
  }

  // Any allocation can prune a request's node, so this runs before each use of it.
  static void reattach(RadixTree& tree, NodeId& cursor) { tree.reattach(cursor); }

  static bool releases_stale_blocks(Stop /*how*/) { return true; }

  // Puts `block` in the ordinal's cell, and returns what was there. kBadBlockOrdinal has no cell.
  template <class Int, class CellAt>
  static BlockIdOf<Int> exchange_cell(OrdinalOf<Int> ordinal, BlockIdOf<Int> block,
                                      CellAt cell_at) {
    if (ordinal.value == kBadBlockOrdinal.value) return BlockIdOf<Int>{kBadPageIndex.value};
    return std::exchange(cell_at(ordinal), block);
  }

  // What taking a lock must find in the page-index cell.
  template <class Int>
  static bool lock_finds(BlockIdOf<Int> found) {
    return found.value == kBadPageIndex.value;
  }

  // What releasing the lock on `own` must find in the page-index cell.
  template <class Int>
  static auto release_finds(OrdinalOf<Int> ordinal, BlockIdOf<Int> own, BlockIdOf<Int> found) {
    return (ordinal.value == kBadBlockOrdinal.value && found.value == kBadPageIndex.value) ||
           (ordinal.value != kBadBlockOrdinal.value && found.value == own.value);
  }
};

}  // namespace kvproof::impl
