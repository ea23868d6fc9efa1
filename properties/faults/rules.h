// Manager rules with one mistake each.
#pragma once

#include "impl/rules.h"

namespace kvproof::properties {

struct NoExemptionForBadOrdinal : impl::SoundRules {
  template <class Int>
  static auto release_finds(OrdinalOf<Int> /*ordinal*/, BlockIdOf<Int> own, BlockIdOf<Int> found) {
    return found.value == own.value;
  }
};

struct PruneOnOwnGroupAlone : impl::SoundRules {
  static bool may_prune(std::span<const impl::Handle> blocks, int32_t evicted_group) {
    return blocks[evicted_group] == impl::kNoHandle;
  }
};

struct CommitUnderOrphan : impl::SoundRules {
  static void reattach(impl::RadixTree& /*tree*/, impl::NodeId& /*cursor*/) {}
};

struct CleanUpOnFinalCommitAlone : impl::SoundRules {
  static bool releases_stale_blocks(impl::Stop how) { return how == impl::Stop::kFinalCommit; }
};

}  // namespace kvproof::properties
