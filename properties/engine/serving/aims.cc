#include "properties/engine/serving/aims.h"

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
  return aims;
}

}  // namespace kvproof::engines
