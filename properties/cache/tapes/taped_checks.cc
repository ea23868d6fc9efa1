#include "properties/cache/tapes/taped_checks.h"

#include <absl/cleanup/cleanup.h>

#include "properties/cache/tapes/tape_device.h"

namespace kvproof::properties {

std::optional<Verdict> put_on_tape(const History& history, const Implementation& implementation,
                                   Deck& deck, const Observer& observer) {
  deck.start_tape();
  try {
    TapeDevice device(deck, TapeDevice::Judge::kDevice);
    Verdict verdict = check_operations(history, implementation, device, observer).verdict;
    if (!verdict.failure) return verdict;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a subject throws again alone.
  }
  deck.drop_tape();
  return {};
}

std::optional<Failure> check_on_tape(const History& history, const Implementation& implementation,
                                     Deck& deck) {
  if (!put_on_tape(history, implementation, deck) || !deck.play_and_eject()[0]) return {};
  const auto play = [&](Guard guard, Sweeps sweeps) {
    deck.start_tape();
    const absl::Cleanup drop = [&] { deck.drop_tape(); };
    TapeDevice device(deck, TapeDevice::Judge::kHost);
    return check_operations(history, implementation, device, nullptr, guard, sweeps);
  };
  try {
    if (std::optional<Failure> failure = traced(play).failure) return failure;
  } catch (const UnfitForTape&) {  // NOLINT(bugprone-empty-catch): the alarm still stands.
  }
  return Failure{kRunsToItsEnd, "its tape set the alarm, but shows nothing when played slowly",
                 std::ssize(history.operations)};
}

}  // namespace kvproof::properties
