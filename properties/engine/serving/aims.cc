#include "properties/engine/serving/aims.h"

#include "properties/device/device.h"
#include "properties/engine/serving/rules.h"

namespace kvproof::engines {

search::Aims aims_of(const Declaration& declaration) {
  search::Aims aims{
      .situations = {situations::kMixedBatch, situations::kFullPool, situations::kReusedBlock,
                     situations::kFullContext, situations::kAbortWhileRunning, situations::kStopped,
                     situations::kSeveralSamples, situations::kSalt, situations::kReset,
                     situations::kPause},
      .left_out = declaration.not_checked};
  const auto add = [&](bool applies, const char* situation, const char* what = nullptr) {
    if (!applies) return;
    aims.situations.emplace_back(situation);
    if (what != nullptr) aims.needs.push_back({situation, what});
  };
  const bool hits = declaration.caches_prefixes;
  add(true, situations::kPreemption, "preemption");
  add(true, situations::kOwnSizes, "the deployment's own block size, window and budgets");
  add(hits, situations::kHit, "prefix hits");
  add(hits, situations::kHitOfALiveRequest);
  add(hits, situations::kResumedWithAHit);
  add(declaration.owes_hits(), situations::kOwedHit);
  add(hits && declaration.has_states, situations::kStateFromAHit, "hits on states");
  add(declaration.chunks_prefill, situations::kChunkedPrefill, "chunked prefill");
  add(declaration.adapters > 0, situations::kAdapter, "adapters");
  add(declaration.takes_images, situations::kImage, "images");
  add(declaration.streams, situations::kStreamedInput);
  add(declaration.sleeps, situations::kSleep, "sleep");
  add(declaration.own_window_tokens > 0, situations::kPastTheWindow, "contexts past the window");
  add(declaration.has_entries, situations::kPooledEntry, "pooled entries");
  add(declaration.draft_tokens > 0, situations::kRightDraft, "accepted drafts");
  add(declaration.draft_tokens > 0, situations::kWrongDraft, "rejected drafts");
  add(declaration.has_drafter, situations::kDrafterRead, "the drafter's cache");
  add(declaration.has_graphs, device::situations::kReplay, "CUDA graphs");
  add(declaration.has_graphs, situations::kPaddedBatch);
  add(declaration.has_replicas, situations::kDummyStep, "dummy steps");
  add(declaration.cards > (declaration.is_a_pair ? 2 : 1), situations::kSeveralRanks,
      "several ranks");
  if (declaration.transfers) {
    aims.situations.emplace_back(situations::kCopiedCell);
    aims.needs.push_back({situations::kCopiedCell, "a load by the connector", true});
  }
  add(declaration.has_host_pool, device::situations::kCopyToTheHost, "offload");
  add(declaration.has_host_pool || declaration.is_a_pair, device::situations::kCopyToACard,
      "loads");
  add(declaration.has_host_pool || declaration.is_a_pair, device::situations::kLateCopy,
      "slow transfers");
  add(declaration.is_a_pair, situations::kHandOver, "the decoding engine");
  add(declaration.is_a_pair, situations::kTimeOut);
  add(declaration.has_transfers_that_fail, device::situations::kFailedTransfer,
      "transfers that fail");
  return aims;
}

}  // namespace kvproof::engines
