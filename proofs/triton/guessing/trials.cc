#include "proofs/triton/guessing/trials.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <utility>

#include "base/words.h"
#include "proofs/triton/guessing/stated.h"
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

std::vector<std::string> words_of_facts(const Claim& claim) {
  std::vector<std::string> all;
  all.reserve(claim.facts.size());
  for (const Facts& facts : claim.facts) all.push_back(words(claim, facts));
  return all;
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

Doubt doubt_of(const Claim& claim, const Refutation& refutation, const std::set<ViewId>& unsure) {
  std::set<std::string> names;
  for (const ViewId view : unsure) names.insert(claim.launch.views[view].name);
  return {Obstacle::kGuess, refutation.blamed,
          absl::StrCat(counterexample_words(claim, refutation),
                       ". That may not be legal: state what holds of ",
                       names.empty() ? "the index tensors" : absl::StrJoin(names, " and "),
                       " with kvproof.assume")};
}

// Integers that the kernel only moves, and that may well hold anything.
bool Trials::is_payload(ViewId view) const {
  return !flow_.steering.contains(view) &&
         std::ranges::count(flow_.accesses, view, &Access::view) > 0;
}

// Whether a guess, or the lack of any fact, lets it hold other contents than it has.
bool Trials::is_free(const Claim& claim, ViewId view) const {
  if (!guesses_.all().contains(view)) return !is_spoken_of(stated_, view) && !is_payload(view);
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

// Whether shapes gave the ranges of all the cells that a counterexample needs.
bool Trials::is_grounded(const Claim& claim, const Refutation& refutation) const {
  return std::ranges::all_of(refutation.cells, [&](const Cell& cell) {
    if (!guesses_.all().contains(cell.view) || !is_free(claim, cell.view)) return true;
    const Guess& guess = guesses_.all().at(cell.view);
    return guess.role != Role::kAmount || !guess.bounds.empty();
  });
}

void Trials::doubt(Trial& trial, const std::function<bool(const Refutation&)>& is_unsure) const {
  std::erase_if(trial.verdict.refutations, [&](const Refutation& refutation) {
    if (!is_unsure(refutation)) return false;
    std::set<ViewId> unsure;
    for (const Cell& cell : refutation.cells) {
      if (is_free(trial.claim, cell.view)) unsure.insert(cell.view);
    }
    trial.verdict.doubts.push_back(doubt_of(trial.claim, refutation, unsure));
    return true;
  });
}

Trial Trials::once(const ttir::Launch& sized, Width width, const Limits& limits) const {
  Claim claim = guesses_.claim(sized, width);
  Claim with_ties = guesses_.claim(sized, width, Tied::kYes);
  if (words_of_facts(claim) == words_of_facts(with_ties))
    return decided(std::move(claim), width, limits);
  Trial tied = decided(std::move(with_ties), width, share(limits, 0.5));
  if (!tied.verdict.is_proof()) return tied;
  Trial loose = decided(std::move(claim), width, limits);
  if (loose.verdict.is_proof()) return loose;
  std::set<ViewId> unsure;
  std::vector<std::string> ties;
  for (const Facts& facts : tied.claim.facts) {
    for (const Relation& relation : facts.relations) {
      if (!facts.is_guessed || !guesses_.is_tie(relation)) continue;
      ties.push_back(relation.words);
      for (const Relation::Read& read : relation.reads) {
        if (guesses_.all().contains(read.view)) unsure.insert(read.view);
      }
    }
  }
  for (const Refutation& refutation : std::exchange(loose.verdict.refutations, {})) {
    loose.verdict.doubts.push_back(doubt_of(loose.claim, refutation, unsure));
  }
  loose.notes.push_back("it is proved with these, but they narrow what was stated: " +
                        absl::StrJoin(ties, "; "));
  return loose;
}

Trial Trials::decided(Claim claim, Width width, const Limits& limits) const {
  Trial trial{{.claim = std::move(claim)}, width};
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

std::vector<std::string> Trials::words_at(const ttir::Launch& sized, Width width) const {
  return words_of_facts(guesses_.claim(sized, width, Tied::kYes));
}

Trial Trials::narrowing(const ttir::Launch& sized, Width widest, const Limits& limits) const {
  const auto pinned_trial = [&](double part) {
    Trial trial = once(sized, Width::kPinned, share(limits, part));
    doubt(trial, [&](const Refutation& found) { return !is_robust(trial.claim, found); });
    return trial;
  };
  if (widest >= Width::kPinned) return pinned_trial(1);
  if (words_at(sized, widest) == words_at(sized, Width::kPinned)) {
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
  return between(std::move(wide), std::move(pinned), limits);
}

// The data is proved, and all that the shapes allow is not.
Trial Trials::between(Trial wide, Trial pinned, const Limits& limits) const {
  const ttir::Launch& sized = pinned.claim.launch;
  const auto is_firm = [&](const Refutation& found) { return is_grounded(wide.claim, found); };
  for (const Width width : {Width::kRelated, Width::kSeen}) {
    const std::vector<Refutation>& found = wide.verdict.refutations;
    if (found.empty() && wide.has(Obstacle::kTimeOut)) break;
    if (width == Width::kSeen && std::ranges::any_of(found, is_firm)) break;
    if (width <= wide.width || words_at(sized, width) == words_at(sized, wide.width)) continue;
    Trial narrow = once(sized, width, at_longest(share(limits, 0.5), kLongestTry));
    if (narrow.verdict.is_proof()) {
      narrow.notes.push_back("the guesses were narrowed to what the data has, since otherwise " +
                             words_of_failure(wide));
      return narrow;
    }
    if (!narrow.verdict.refutations.empty()) wide = std::move(narrow);
  }
  if (!wide.verdict.refutations.empty()) {
    doubt(wide, [](const Refutation&) { return true; });
    return wide;
  }
  pinned.notes.push_back("some contents are taken as they are, since with others " +
                         words_of_failure(wide));
  return pinned;
}

// The least that a verdict gives for the tensor of an overflow. None if it may have missed a less.
std::optional<SafeSize> Trials::safe_size(const Verdict& verdict,
                                          const Refutation& overflow) const {
  for (const Doubt& doubt : verdict.doubts) {
    const bool is_of_view = std::ranges::any_of(flow_.accesses, [&](const Access& access) {
      return access.op == doubt.op && access.view == overflow.view;
    });
    if (doubt.op == kNone || (is_of_view && doubt.property == Property::kOverflow)) return {};
  }
  std::optional<SafeSize> least;
  for (const Refutation& found : verdict.refutations) {
    if (found.property != Property::kOverflow || found.view != overflow.view) continue;
    if (!found.safe) return {};
    if (!least || found.safe->bytes < least->bytes) least = found.safe;
  }
  return least;
}

void Trials::widen_safe_sizes(Trial& trial, const Limits& limits) const {
  std::vector<Refutation>& found = trial.verdict.refutations;
  const auto has_size = [](const Refutation& refutation) { return refutation.safe.has_value(); };
  if (std::ranges::none_of(found, has_size)) return;
  const Claim widest = guesses_.claim(trial.claim.launch, Width::kWide);
  if (words_of_facts(widest) == words_of_facts(trial.claim)) return;
  const Verdict verdict = decide(widest, limits);
  trial.verdict.queries += verdict.queries;
  std::set<std::string> notes;
  for (Refutation& overflow : found) {
    if (!overflow.safe) continue;
    const std::string& name = widest.launch.views[overflow.view].name;
    const std::optional<SafeSize> safe = safe_size(verdict, overflow);
    if (!safe) {
      overflow.safe.reset();
      notes.insert("no size of " + name + " was shown to be safe for other contents than these");
    } else if (safe->bytes < overflow.safe->bytes) {
      overflow.safe = safe;
      notes.insert("the safe size of " + name + " is for all contents that the shapes allow");
    }
  }
  trial.notes.insert(trial.notes.end(), notes.begin(), notes.end());
}

}  // namespace kvproof::proofs::triton::guessing
