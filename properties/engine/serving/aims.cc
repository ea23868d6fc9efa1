#include "properties/engine/serving/aims.h"

#include "properties/engine/serving/rules.h"

namespace kvproof::engines {

search::Aims aims_of(const Declaration& declaration) {
  using namespace situations;
  search::Aims aims{
      .situations = {kMixedBatch, kFullPool, kReusedBlock, kFullContext, kAbortWhileRunning,
                     kStopped, kSeveralSamples, kSalt, kReset, kPause},
      .left_out = declaration.not_checked};
  const auto add = [&](bool applies, const char* situation, const char* what = nullptr) {
    if (!applies) return;
    aims.situations.emplace_back(situation);
    if (what != nullptr) aims.needs.push_back({situation, what});
  };
  const bool hits = declaration.caches_prefixes;
  add(true, kPreemption, "preemption");
  add(true, kOwnSizes, "the deployment's own block size, window and budgets");
  add(hits, kHit, "prefix hits");
  add(hits, kHitOfALiveRequest);
  add(hits, kResumedWithAHit);
  add(declaration.owes_hits(), kOwedHit);
  add(hits && declaration.has_states, kStateFromAHit, "hits on states");
  add(declaration.chunks_prefill, kChunkedPrefill, "chunked prefill");
  add(declaration.adapters > 0, kAdapter, "adapters");
  add(declaration.takes_images, kImage, "images");
  add(declaration.streams, kStreamedInput);
  add(declaration.sleeps, kSleep, "sleep");
  add(declaration.own_window_tokens > 0, kPastTheWindow, "contexts past the window");
  add(declaration.has_entries, kPooledEntry, "pooled entries");
  add(declaration.draft_tokens > 0, kRightDraft, "accepted drafts");
  add(declaration.draft_tokens > 0, kWrongDraft, "rejected drafts");
  add(declaration.has_drafter, kDrafterRead, "the drafter's cache");
  return aims;
}

}  // namespace kvproof::engines
