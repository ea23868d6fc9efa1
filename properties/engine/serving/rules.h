// The ids of the rules for engines, and the names of what a run counts.
#pragma once

#include <string>

#include "properties/search/failure.h"

namespace kvproof::engines {

inline constexpr char kReadsItsPrefix[] = "ENGINE-1";
inline constexpr char kSparesLiveData[] = "ENGINE-2";
inline constexpr char kStartsFromItsState[] = "ENGINE-3";
inline constexpr char kLeavesNothingForeign[] = "ENGINE-4";
inline constexpr char kDescribesItsBatch[] = "ENGINE-5";
inline constexpr char kReturnsItsTokens[] = "ENGINE-6";
inline constexpr char kKeepsItsFreeList[] = "ENGINE-7";
inline constexpr char kLeaksNoBlock[] = "ENGINE-8";
inline constexpr char kMakesProgress[] = "ENGINE-9";
inline constexpr char kRaisesNothing[] = "ENGINE-10";
inline constexpr char kHitsWhatIsOwed[] = "ENGINE-11";
inline constexpr char kDraftsFromItsPrefix[] = "ENGINE-12";

// Ends a history.
struct Violation {
  search::Failure failure;
};

[[noreturn]] inline void violate(const char* rule, std::string place, std::string detail) {
  throw Violation{{.rule = rule, .detail = std::move(detail), .place = std::move(place)}};
}

namespace situations {

inline constexpr char kHit[] = "a prefix hit";
inline constexpr char kHitOfALiveRequest[] = "a hit on blocks in use";
inline constexpr char kOwedHit[] = "a hit that is owed";
inline constexpr char kChunkedPrefill[] = "a prefill in chunks";
inline constexpr char kMixedBatch[] = "a prefill beside a decode";
inline constexpr char kPreemption[] = "a preemption";
inline constexpr char kResumedWithAHit[] = "a hit after a preemption";
inline constexpr char kFullPool[] = "a full pool";
inline constexpr char kReusedBlock[] = "a write over old data";
inline constexpr char kFullContext[] = "a request as long as max_model_len";
inline constexpr char kAbortWhileRunning[] = "an abort of a running request";
inline constexpr char kStopped[] = "a stop token";
inline constexpr char kSeveralSamples[] = "several samples";
inline constexpr char kSalt[] = "a salt";
inline constexpr char kAdapter[] = "an adapter";
inline constexpr char kImage[] = "an image";
inline constexpr char kStreamedInput[] = "streamed input";
inline constexpr char kReset[] = "a cache reset";
inline constexpr char kPause[] = "a pause";
inline constexpr char kSleep[] = "a sleep";
inline constexpr char kOwnSizes[] = "sizes as deployed";
inline constexpr char kPastTheWindow[] = "a context past the window";
inline constexpr char kStateFromAHit[] = "a state from a hit";
inline constexpr char kPooledEntry[] = "a read of pooled entries";
inline constexpr char kRightDraft[] = "a right draft";
inline constexpr char kWrongDraft[] = "a wrong draft";
inline constexpr char kDrafterRead[] = "a read by the drafter";
inline constexpr char kPaddedBatch[] = "a padded batch";
inline constexpr char kDummyStep[] = "a dummy step";
inline constexpr char kSeveralRanks[] = "a step on several ranks";
inline constexpr char kCopiedCell[] = "a read of copied keys and values";
inline constexpr char kHandOver[] = "a request handed from prefill to decode";
inline constexpr char kTimeOut[] = "a long wait";

}  // namespace situations

// Keys of `Verdict::totals`.
inline constexpr char kDraftFaults[] = "draft faults: ";          // And the place.
inline constexpr char kRefusedSizes[] = "refused sizes: ";        // And why.
inline constexpr char kUncheckedKernel[] = "unchecked kernel: ";  // And which.

}  // namespace kvproof::engines
