#include "proofs/triton/guessing/prove_launch.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/words.h"
#include "proofs/triton/guessing/flat_pools.h"
#include "proofs/triton/guessing/growth.h"
#include "proofs/triton/guessing/stated.h"
#include "proofs/triton/guessing/trials.h"

namespace kvproof::proofs::triton {
namespace guessing {
namespace {

using Clock = std::chrono::steady_clock;

// The run only tells which cells matter.
constexpr std::chrono::seconds kLongestRun{1};

bool is_overflow(const Refutation& refutation) {
  return refutation.property == Property::kOverflow;
}

Refutation refutation_of(const ttir::Finding& finding) {
  const bool wraps = finding.hazard == ttir::Hazard::kWrap;
  const Property property = wraps                                   ? Property::kOverflow
                            : finding.hazard == ttir::Hazard::kRace ? Property::kRace
                                                                    : Property::kBounds;
  const ttir::OpId access = finding.site.op;
  const ttir::OpId blamed = wraps && finding.overflowed != kNone ? finding.overflowed : access;
  return {property, access, blamed, finding.view, finding.detail};
}

// As in "keys, values from 12 to 4,194,312 rows". Views that grew alike are named together.
std::string growth_words(const ttir::Launch& from, const ttir::Launch& to) {
  using properties::with_commas;
  std::vector<std::pair<std::string, std::string>> groups;
  for (size_t view = 0; view < from.views.size(); ++view) {
    const ttir::View& before = from.views[view];
    for (size_t axis = 0; axis < before.shape.size(); ++axis) {
      const int64_t size = to.views[view].shape[axis];
      if (size == before.shape[axis]) continue;
      const std::string change =
          absl::StrCat(" from ", with_commas(before.shape[axis]), " to ", with_commas(size),
                       axis == 0 ? " rows" : absl::StrCat(" along axis ", axis));
      const auto known = std::ranges::find(groups, change, &decltype(groups)::value_type::second);
      if (known == groups.end()) {
        groups.emplace_back(before.name, change);
      } else {
        absl::StrAppend(&known->first, ", ", before.name);
      }
    }
  }
  return absl::StrJoin(groups, "; ", absl::PairFormatter(""));
}

class LaunchProver {
 public:
  LaunchProver(const Claim& stated, const Flow& flow, const Captured& captured,
               const Limits& limits)
      : launch_(stated.launch),
        has_final_sizes_(stated.has_final_sizes),
        flow_(flow),
        limits_(limits),
        captured_(captured),
        guesses_(stated, flow, captured_),
        planner_(launch_, flow, guesses_),
        trials_(guesses_, stated, flow) {}

  Proving prove() {
    for (const auto& [view, guess] : guesses_.all()) {
      const std::string& name = launch_.views[view].name;
      if (!has_data(launch_, view))
        notes_.push_back(name + " has no data, so only shapes tell of it");
      if (guess.has_garbage && !captured_.finding()) {
        notes_.push_back("cells of " + name + " that name no row were taken for unused");
      }
    }
    if (!has_final_sizes_) note_other_tensors();
    std::optional<Trial> trial = as_it_failed();
    if (!trial) trial = has_final_sizes_ ? at_own_sizes(Width::kWide) : with_grown_pools();
    trial->verdict.queries = queries_;
    trials_.widen_safe_sizes(*trial, limits_);
    notes_.insert(notes_.end(), trial->notes.begin(), trial->notes.end());
    return {std::move(trial->claim), std::move(trial->verdict), std::move(notes_)};
  }

 private:
  Trial counted(Trial trial) {
    queries_ += trial.verdict.queries;
    return trial;
  }

  // One of them may be a pool after all, so the report says what was not grown as one.
  void note_other_tensors() {
    const std::set<ViewId> pools = planner_.pool_views();
    std::set<std::string> names;
    for (const Access& access : flow_.accesses) {
      const ttir::View& view = launch_.views[access.view];
      const bool is_table = view.element.format == ttir::Format::kInteger && view.element.bits != 8;
      if (is_table || pools.contains(access.view)) continue;
      for (const Subscript& subscript : access.subscripts) {
        if (is_picked(sum_of(subscript.index))) names.insert(view.name);
      }
    }
    if (names.empty()) return;
    notes_.push_back("loaded integers index these, which were not grown as pools: " +
                     absl::StrJoin(names, ", "));
  }

  // By a guessed cell that is not one of some rising offsets.
  bool is_picked(const Sum& index) const {
    return std::ranges::any_of(index, [&](const auto& entry) {
      if (!flow_.atoms.has_cell(entry.first)) return false;
      const Atom& atom = flow_.atoms[entry.first];
      if (atom.kind == Kind::kCell) {
        return guesses_.all().contains(atom.view) && !guesses_.all().at(atom.view).steps;
      }
      return atom.kind != Kind::kCounter && is_picked(sum_of(atom.parts[0]));
    });
  }

  // The launch fails on its own data.
  std::optional<Trial> as_it_failed() {
    const std::optional<ttir::Finding>& finding = captured_.finding();
    if (!finding || finding->hazard == ttir::Hazard::kAssertion) return {};
    Trial trial{{.claim = guesses_.claim(launch_, Width::kExact)}};
    // Stated facts may rule this data out, and a sink is there to be raced for.
    const bool may_be_legal = std::ranges::any_of(trial.claim.facts, [&](const Facts& facts) {
      return (facts.pad_is_sink && finding->hazard == ttir::Hazard::kRace) ||
             (!facts.is_guessed && !facts.as_is && facts.reserved_rows == 0);
    });
    trial = counted(trials_.once(launch_, Width::kExact, share(limits_, 0.3)));
    trial.notes = {"the launch fails with the data that it was given"};
    if (trial.verdict.refutations.empty() && may_be_legal) return {};
    if (trial.verdict.refutations.empty())
      trial.verdict = {.refutations = {refutation_of(*finding)}};
    const bool has_padding = std::ranges::any_of(guesses_.all(), [](const auto& entry) {
      return entry.second.pad && !entry.second.pad_is_sink;
    });
    const bool is_of_load = finding->other && (!launch_.kernel->ops[finding->site.op].writes() ||
                                               !launch_.kernel->ops[finding->other->op].writes());
    trials_.doubt(trial, [&](const Refutation& found) {
      return found.property == Property::kRace && has_padding && is_of_load;
    });
    return trial;
  }

  Trial with_grown_pools() {
    const std::optional<Plan> pools = planner_.pools(notes_);
    if (!pools) return widened(at_own_sizes(Width::kWide), {});
    Trial grown =
        counted(trials_.narrowing(pools->grown.launch, Width::kWide, share(limits_, 0.6)));
    grown.notes.insert(grown.notes.begin(), "grew " + growth_words(launch_, grown.claim.launch));
    std::vector<Refutation>& found = grown.verdict.refutations;
    if (!found.empty() && std::ranges::all_of(found, is_overflow)) return grown;

    // A fault that needs no large pool reads best at the launch's own sizes.
    // Wide guesses that were left open at the grown sizes may be decided there, too.
    const bool was_open = grown.width == Width::kPinned && grown.verdict.is_proof();
    const Width widest = was_open ? Width::kWide : grown.width;
    Trial small = at_own_sizes(found.empty() ? widest : Width::kPinned);
    if (!small.verdict.refutations.empty()) return small;
    if (!grown.verdict.is_proof()) {
      trials_.doubt(grown, std::not_fn(is_overflow));
      return grown;
    }
    if (!small.verdict.is_proof()) return small;
    if (!keeps_reached(grown, pools->grown.tops)) return widened(std::move(small), {});
    if (grown.aliasing || small.width == Width::kExact) {
      if (small.width != Width::kExact) small = without_aliasing(std::move(grown));
      small.notes.push_back(
          "with other indices, only bounds and overflow are proved; for that, grew " +
          growth_words(launch_, pools->grown.launch));
      return small;
    }
    if (small.width > grown.width) grown = narrowed_as(std::move(grown), small);
    grown.notes.emplace_back("it is also proved at the launch's own sizes");
    return widened(std::move(grown), pools->growth);
  }

  // What is printed must hold at both sizes.
  Trial narrowed_as(Trial grown, const Trial& small) const {
    grown.claim = guesses_.claim(grown.claim.launch, small.width);
    grown.width = small.width;
    grown.notes.resize(1);
    grown.notes.insert(grown.notes.end(), small.notes.begin(), small.notes.end());
    return grown;
  }

  Trial at_own_sizes(Width widest) {
    Trial trial = counted(trials_.narrowing(launch_, widest, share(limits_, 0.8)));
    return trial.verdict.is_proof() && trial.aliasing ? without_aliasing(std::move(trial)) : trial;
  }

  // Races are decided for the launch's own indices, if others might name one row twice.
  Trial without_aliasing(Trial wider) {
    Trial exact = counted(trials_.once(launch_, Width::kExact, share(limits_, 0.8)));
    if (exact.aliasing) {
      exact.verdict.doubts.push_back(
          {Obstacle::kGuess, kNone,
           *exact.aliasing + ". State which indices differ with kvproof.assume"});
    }
    exact.notes.push_back("indices are taken as they are, since with others " + *wider.aliasing);
    return exact;
  }

  // A size that the kernel holds, and that did not grow, would keep it out of the new rows.
  bool keeps_reached(Trial& trial, const std::vector<Top>& tops) {
    const std::set<ViewId> pools = planner_.pool_views();
    bool is_any_reached = false;
    for (const Top& top : tops) {
      if (!pools.contains(top.view)) continue;
      if (may_reach(trial.claim, top.view, top.offset_bytes, share(limits_, 0.2))) {
        is_any_reached = true;
      } else {
        notes_.push_back(launch_.views[top.view].name +
                         " was not grown: the kernel would not reach the new rows");
      }
    }
    return is_any_reached;
  }

  // With a larger batch and context, or one of them, if that gives a proof or an overflow.
  Trial widened(Trial base, const Growth& pools) {
    if (!base.verdict.is_proof() || base.aliasing) return base;
    if (base.width >= Width::kPinned) {
      base.notes.emplace_back(
          "batch and context were not grown, since some data is taken as it is");
      return base;
    }
    const auto planned = [&](const char* what, const auto& make) -> std::optional<Plan> {
      try {
        return make();
      } catch (const CannotGrow& error) {
        base.notes.push_back(absl::StrCat("the ", what, " was not grown: ", error.what()));
        return {};
      }
    };
    const auto context = planned("context", [&] { return planner_.with_context(pools); });
    const auto batch = planned("batch", [&] { return planner_.with_batch(pools); });
    std::vector<std::pair<const char*, std::optional<Plan>>> plans;
    if (context && batch) {
      plans.emplace_back("batch and context",
                         planned("batch", [&] { return planner_.with_batch(context->growth); }));
    }
    plans.emplace_back("batch", batch);
    plans.emplace_back("context", context);
    const Limits limits = at_longest(share(limits_, 0.5), kLongestTry);
    if (std::optional<Trial> stray = with_full_rows(base, pools, limits)) return std::move(*stray);
    for (const auto& [what, plan] : plans) {
      if (!plan || Clock::now() > limits.deadline) continue;
      Trial wider = counted(trials_.once(plan->grown.launch, base.width, limits));
      const std::optional<std::string> flaw = flaw_of(wider, *plan, base.claim.launch, limits);
      if (flaw) {
        base.notes.push_back(absl::StrCat("with a larger ", what, " nothing is claimed: ", *flaw));
        continue;
      }
      wider.notes = std::move(base.notes);
      wider.notes.push_back(absl::StrCat("for a larger ", what, ", grew ",
                                         growth_words(base.claim.launch, wider.claim.launch)));
      return wider;
    }
    return base;
  }

  // Those of lengths that some smaller tensor keeps from filling their room.
  std::vector<Bound> unfilled_bounds(const ttir::Launch& sized) const {
    std::vector<Bound> bounds = guesses_.joint_bounds();
    for (const auto& [view, guess] : guesses_.all())
      bounds.insert(bounds.end(), guess.bounds.begin(), guess.bounds.end());
    std::erase_if(bounds, [&](const Bound& bound) {
      const auto is_kept_short = [&](const auto& entry) {
        const std::optional<int64_t> most = guesses_.most(flow_.atoms[entry.first].view, sized);
        return most && capped_sum(*most, bound.margin) < bound.room.size(sized);
      };
      return bound.use != Use::kLength || std::ranges::none_of(bound.cells, is_kept_short);
    });
    return bounds;
  }

  // A batch of few tokens keeps lengths from the end of their table's rows, and so hides an access
  // that runs past it. This gives the doubt, if more tokens show one.
  std::optional<Trial> with_full_rows(const Trial& base, const Growth& pools,
                                      const Limits& limits) {
    const ttir::Launch& sized = base.claim.launch;
    std::vector<Bound> bounds = unfilled_bounds(sized);
    int64_t more = 0;
    for (const Bound& bound : bounds) more = std::max(more, bound.room.size(sized));
    ttir::Launch longer;
    try {
      longer = planner_.with_more_tokens(pools, std::min(more, kLongestContext)).grown.launch;
    } catch (const CannotGrow&) {
      return {};
    }
    std::erase_if(bounds, [&](const Bound& bound) {
      const auto has_gained = [&](const auto& entry) {
        const ViewId view = flow_.atoms[entry.first].view;
        return guesses_.most(view, sized) < guesses_.most(view, longer);
      };
      return bound.room.size(sized) != bound.room.size(longer) ||
             std::ranges::none_of(bound.cells, has_gained);
    });
    if (bounds.empty()) return {};
    Trial full =
        counted(trials_.once(longer, std::max(base.width, Width::kRelated), share(limits, 0.5)));
    std::erase_if(full.verdict.refutations, [&](const Refutation& found) {
      return found.property != Property::kBounds ||
             std::ranges::count(bounds, found.view, &Bound::target) == 0;
    });
    if (full.verdict.refutations.empty()) return {};
    full.verdict.doubts.clear();
    trials_.doubt(full, [](const Refutation&) { return true; });
    full.notes = {"it is proved at the launch's own sizes, but not with more tokens; grew " +
                  growth_words(launch_, longer)};
    return full;
  }

  std::optional<std::string> flaw_of(const Trial& wider, const Plan& plan, const ttir::Launch& base,
                                     const Limits& limits) const {
    const Verdict& verdict = wider.verdict;
    if (wider.aliasing) return wider.aliasing;
    const auto other = std::ranges::find_if_not(verdict.refutations, is_overflow);
    if (other != verdict.refutations.end()) return counterexample_words(wider.claim, *other);
    if (!verdict.refutations.empty()) return {};
    if (!verdict.doubts.empty()) return verdict.doubts.front().detail;
    // Writes and steering reads must reach their ends, or else a size was left behind.
    for (const Top& top : plan.grown.tops) {
      const ttir::View& view = wider.claim.launch.views[top.view];
      if (!flow_.steering.contains(top.view) || view.shape == base.views[top.view].shape) continue;
      const int64_t half_bytes = top.offset_bytes - (view.shape[top.axis] / 2 *
                                                     view.strides[top.axis] * view.element.bytes());
      if (!may_reach(wider.claim, top.view, half_bytes, limits)) {
        return "the kernel would not reach the new cells of " + view.name;
      }
    }
    return {};
  }

  const ttir::Launch& launch_;
  const bool has_final_sizes_;
  const Flow& flow_;
  const Limits& limits_;
  const Captured& captured_;
  const Guesses guesses_;
  const Planner planner_;
  const Trials trials_;
  std::vector<std::string> notes_;
  int64_t queries_ = 0;
};

Proving with_guesses(const Claim& stated, const Flow& flow, const Limits& limits) {
  const Captured captured(stated.launch, flow.steering,
                          at_longest(share(limits, 0.1), kLongestRun));
  const std::optional<ttir::Launch> apart = with_heads_apart(stated, flow, captured);
  if (!apart) return LaunchProver(stated, flow, captured, limits).prove();
  const Claim reshaped{*apart, stated.facts};
  const Flow reshaped_flow = flow_of(reshaped.launch);
  Proving proving = LaunchProver(reshaped, reshaped_flow, captured, limits).prove();
  for (size_t id = 0; id < apart->views.size(); ++id) {
    const ttir::View& view = apart->views[id];
    if (view.shape == stated.launch.views[id].shape) continue;
    proving.notes.insert(proving.notes.begin(),
                         absl::StrCat(view.name, " is taken for [", absl::StrJoin(view.shape, ", "),
                                      "], as the kernel addresses it"));
  }
  return proving;
}

void doubt_open_cells(Proving& proving, const Claim& stated, const Flow& flow) {
  std::erase_if(proving.verdict.refutations, [&](const Refutation& refutation) {
    std::set<ViewId> unsure;
    for (const Cell& cell : refutation.cells) {
      if (is_left_open(stated, flow, cell)) unsure.insert(cell.view);
    }
    if (unsure.empty()) return false;
    proving.verdict.doubts.push_back(doubt_of(proving.claim, refutation, unsure));
    return true;
  });
}

}  // namespace
}  // namespace guessing

Proving prove_launch(const Claim& stated, const Limits& limits) {
  try {
    const guessing::Flow flow = guessing::flow_of(stated.launch);
    Proving proving = guessing::unstated(stated, flow).empty()
                          ? Proving{stated, decide(stated, limits)}
                          : guessing::with_guesses(stated, flow, limits);
    guessing::doubt_open_cells(proving, stated, flow);
    return proving;
  } catch (const ttir::Unsupported& error) {
    const std::string detail = absl::StrCat("the prover cannot follow ", error.what());
    return {stated, {.doubts = {{Obstacle::kUnsupported, ttir::kNone, detail}}}};
  }
}

}  // namespace kvproof::proofs::triton
