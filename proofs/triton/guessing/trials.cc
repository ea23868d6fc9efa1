#include "proofs/triton/guessing/trials.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/words.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton::guessing {
namespace {

constexpr size_t kMostCellsShown = 6;

const char* what_happens(Property property) {
  switch (property) {
    case Property::kBounds:
      return "an access leaves ";
    case Property::kOverflow:
      return "an address overflows in ";
    case Property::kPadding:
      return "padding writes to ";
    case Property::kReserved:
      return "a reserved row is written in ";
    case Property::kRace:
      break;
  }
  return "two accesses race in ";
}

std::string words_of_failure(const Trial& trial) {
  const Verdict& verdict = trial.verdict;
  if (verdict.refutations.empty()) return "it is open " + verdict.doubts.front().detail;
  return counterexample_words(trial.claim, verdict.refutations.front());
}

}  // namespace

bool Trial::has(Obstacle obstacle) const {
  return std::ranges::count(verdict.doubts, obstacle, &Doubt::obstacle) > 0;
}

Limits share(const Limits& limits, double part) {
  const auto now = std::chrono::steady_clock::now();
  using Duration = std::chrono::steady_clock::duration;
  return {now + std::chrono::duration_cast<Duration>((limits.deadline - now) * part), limits.poll};
}

Limits at_longest(Limits limits, std::chrono::seconds time) {
  limits.deadline = std::min(limits.deadline, std::chrono::steady_clock::now() + time);
  return limits;
}

std::string counterexample_words(const Claim& claim, const Refutation& refutation) {
  const std::vector<ttir::View>& views = claim.launch.views;
  std::string words =
      absl::StrCat(what_happens(refutation.property),
                   refutation.view == kNone ? "its tensor" : views[refutation.view].name, " at ",
                   short_place(claim.launch.kernel->ops[refutation.blamed]));
  for (size_t at = 0; at < std::min(refutation.cells.size(), kMostCellsShown); ++at) {
    const Cell& cell = refutation.cells[at];
    absl::StrAppend(&words, at == 0 ? " if " : ", ", views[cell.view].name, "[",
                    absl::StrJoin(cell.index, ", "), "] is ", properties::with_commas(cell.value));
  }
  return words;
}

// Integers that the kernel only moves, and that may well hold anything.
bool Trials::is_payload(ViewId view) const {
  return !flow_.steering.contains(view) &&
         std::ranges::count(flow_.accesses, view, &Access::view) > 0;
}

// Whether a guess, or the lack of any fact, lets it hold other contents than it has.
bool Trials::is_free(const Claim& claim, ViewId view) const {
  if (!guesses_.all().contains(view)) return !is_stated(stated_, view) && !is_payload(view);
  return std::ranges::none_of(
      claim.facts, [&](const Facts& facts) { return facts.view == view && facts.as_is; });
}

// Shapes do not say which indices may name one row, so a race that needs some to is no refutation.
bool Trials::needs_aliasing(const Claim& claim, const Refutation& refutation) const {
  if (refutation.property != Property::kRace) return false;
  std::vector<const Cell*> indices;
  for (const Cell& cell : refutation.cells) {
    if (guesses_.has_role(cell.view, Role::kPoolIndex) && is_free(claim, cell.view)) {
      indices.push_back(&cell);
    }
  }
  // Padding that is clamped reads some live row, and has no use for what it finds.
  const auto is_pad = [&](const Cell* cell) {
    return guesses_.all().at(cell->view).pad == cell->value;
  };
  if (std::ranges::any_of(indices, is_pad)) return true;
  for (const Cell* a : indices) {
    const bool is_coarse =
        !guesses_.all().at(a->view).columns.empty() ||
        std::ranges::any_of(guesses_.all().at(a->view).bounds, &Bound::is_coarse);
    for (const Cell* b : indices) {
      const bool is_one_tensor =
          may_overlap(claim.launch.views[a->view], claim.launch.views[b->view]);
      if (!is_one_tensor ? !guesses_.are_apart(a->view, b->view)
                         : a->index != b->index && (a->value == b->value || is_coarse)) {
        return true;
      }
    }
  }
  return false;
}

bool Trials::is_robust(const Claim& claim, const Refutation& refutation) const {
  const auto is_of_index = [&](const Cell& cell) {
    return guesses_.has_role(cell.view, Role::kPoolIndex);
  };
  // What has no data cannot be pinned, but its contents do not make an index's address overflow.
  const bool is_of_pool = refutation.property == Property::kOverflow &&
                          std::ranges::any_of(refutation.cells, is_of_index);
  return std::ranges::all_of(refutation.cells, [&](const Cell& cell) {
    if (!is_free(claim, cell.view)) return true;
    if (!is_of_index(cell)) return is_of_pool && guesses_.all().contains(cell.view);
    return refutation.property != Property::kBounds || !guesses_.all().at(cell.view).is_shifted;
  });
}

bool Trials::is_of_grown_index(const Refutation& refutation) const {
  return refutation.property == Property::kOverflow &&
         std::ranges::any_of(refutation.cells, [&](const Cell& cell) {
           return guesses_.has_role(cell.view, Role::kPoolIndex) &&
                  cell.value > guesses_.most(cell.view, stated_.launch);
         });
}

// Whether the guesses that allow a counterexample come from the shape of the tensor that it leaves.
bool Trials::is_grounded(const Claim& claim, const Refutation& refutation) const {
  if (refutation.property != Property::kBounds) return refutation.property != Property::kRace;
  bool is_of_view = false;
  for (const Cell& cell : refutation.cells) {
    if (!guesses_.all().contains(cell.view) || !is_free(claim, cell.view)) continue;
    const Guess& guess = guesses_.all().at(cell.view);
    if (guess.role == Role::kFlag) is_of_view = true;
    if (guess.role != Role::kAmount) continue;
    if (guess.bounds.empty()) return false;
    is_of_view |= std::ranges::count(guess.bounds, refutation.view, &Bound::target) > 0;
  }
  return is_of_view;
}

void Trials::doubt(Trial& trial, const std::function<bool(const Refutation&)>& is_unsure) const {
  std::erase_if(trial.verdict.refutations, [&](const Refutation& refutation) {
    if (!is_unsure(refutation)) return false;
    std::set<std::string> names;
    for (const Cell& cell : refutation.cells) {
      if (is_free(trial.claim, cell.view)) names.insert(trial.claim.launch.views[cell.view].name);
    }
    trial.verdict.doubts.push_back(
        {Obstacle::kGuess, refutation.blamed,
         absl::StrCat(counterexample_words(trial.claim, refutation),
                      ". That may not be legal: state what holds of ",
                      names.empty() ? "the index tensors" : absl::StrJoin(names, " and "),
                      " with kvproof.assume")});
    return true;
  });
}

Trial Trials::once(const ttir::Launch& sized, Width width, const Limits& limits) const {
  Trial trial{{.claim = guesses_.claim(sized, width)}, width};
  trial.verdict = decide(trial.claim, limits);
  std::erase_if(trial.verdict.refutations, [&](const Refutation& refutation) {
    if (!needs_aliasing(trial.claim, refutation)) return false;
    trial.aliasing = counterexample_words(trial.claim, refutation);
    return true;
  });
  const bool has_free_index = std::ranges::any_of(guesses_.all(), [&](const auto& entry) {
    return entry.second.role == Role::kPoolIndex && is_free(trial.claim, entry.first);
  });
  // Such a race need not show in a run, as when a row is copied onto itself.
  std::erase_if(trial.verdict.doubts, [&](const Doubt& doubt) {
    if (!has_free_index || doubt.property != Property::kRace ||
        doubt.obstacle != Obstacle::kNotReplayed) {
      return false;
    }
    trial.aliasing = "it is open " + doubt.detail;
    return true;
  });
  return trial;
}

Trial Trials::narrowing(const ttir::Launch& sized, Width widest, const Limits& limits) const {
  const auto words_at = [&](Width width) {
    const Claim claim = guesses_.claim(sized, width);
    std::vector<std::string> all;
    all.reserve(claim.facts.size());
    for (const Facts& facts : claim.facts) all.push_back(words(claim, facts));
    return all;
  };
  const auto pinned_trial = [&](double part) {
    Trial trial = once(sized, Width::kPinned, share(limits, part));
    doubt(trial, [&](const Refutation& found) { return !is_robust(trial.claim, found); });
    return trial;
  };
  if (widest >= Width::kPinned) return pinned_trial(1);
  if (words_at(widest) == words_at(Width::kPinned)) {
    Trial only = pinned_trial(1);
    only.width = widest;
    return only;
  }
  Trial wide = once(sized, widest, at_longest(share(limits, 0.3), kLongestTry));
  if (wide.verdict.is_proof()) return wide;
  Trial pinned = pinned_trial(0.7);
  // The data may merely keep the kernel from the new rows, or from doing anything.
  const bool hides_overflow =
      pinned.verdict.is_proof() &&
      std::ranges::any_of(wide.verdict.refutations,
                          [&](const Refutation& found) { return is_of_grown_index(found); });
  if (hides_overflow || (pinned.has(Obstacle::kVacuous) && !wide.verdict.refutations.empty())) {
    doubt(wide, [](const Refutation&) { return true; });
    return wide;
  }
  if (!pinned.verdict.is_proof()) return pinned;

  if (!wide.has(Obstacle::kTimeOut) && words_at(widest) != words_at(Width::kSeen)) {
    Trial narrow = once(sized, Width::kSeen, at_longest(share(limits, 0.5), kLongestTry));
    if (narrow.verdict.is_proof()) {
      narrow.notes.push_back("the guesses were narrowed to what the data has, since otherwise " +
                             words_of_failure(wide));
      return narrow;
    }
    if (!narrow.verdict.refutations.empty()) wide = std::move(narrow);
  }
  const auto is_sound_guess = [&](const Refutation& found) {
    return is_grounded(wide.claim, found);
  };
  if (std::ranges::any_of(wide.verdict.refutations, is_sound_guess)) {
    std::erase_if(wide.verdict.refutations, std::not_fn(is_sound_guess));
    doubt(wide, is_sound_guess);
    return wide;
  }
  pinned.notes.push_back("some contents are taken as they are, since with others " +
                         words_of_failure(wide));
  return pinned;
}

}  // namespace kvproof::proofs::triton::guessing
