// Runs whole histories through a Checker.
#include <stdexcept>
#include <utility>

#include "properties/cache/checker.h"
#include "properties/search/whereabouts.h"

namespace kvproof::properties {
namespace {

constexpr char kStrayWrite[] = "MEM-3";

// A run that only traces a failure is no hang.
bool beat(const Operation& /*operation*/, const Checker& checker) {
  search::note_operation(checker.operations());
  return true;
}

}  // namespace

std::optional<Failure> check_kernel_inputs(const History& history, kernels::Device& device) {
  for (const KernelInput& input : history.kernel_inputs) {
    for (const Invariant& invariant : invariants()) {
      if (invariant.stage != Stage::kKernelsAlone) continue;
      if (Violation violation = invariant.check_alone(input, device)) {
        return Failure{.rule = invariant.id,
                       .detail = std::move(*violation),
                       .place = traits_of(input.kernel).name};
      }
    }
  }
  return {};
}

Attempt check_operations(const History& history, const Implementation& implementation,
                         kernels::Device& device, const Observer& observer, Guard guard,
                         Sweeps sweeps) {
  Checker checker(history.config, implementation, device, history.queue, guard, sweeps);
  std::optional<Failure> failure;
  try {
    for (const Operation& operation : history.operations) {
      failure = checker.apply(operation);
      if (failure || (observer && !observer(operation, checker))) break;
    }
    if (!failure) failure = checker.sweep();
  } catch (const std::logic_error&) {
    // The checks trust a state that has passed, and this one may not have been looked at.
    if (!checker.sweeps().may_be_late(checker.operations())) throw;
    return check_operations(history, implementation, device, beat, guard,
                            checker.sweeps().closer());
  }
  if (!failure) failure = checker.drain();
  // The cpu backend logs each write, and so is never late.
  const bool swept_clean = dynamic_cast<kernels::CpuDevice*>(&device) != nullptr ||
                           (failure ? failure->rule != kStrayWrite : checker.sweeps_clean());
  return {{checker.operations(), checker.reached(), std::move(failure), checker.sweeps().unpaid()},
          checker.sweeps(),
          swept_clean};
}

Verdict traced(const std::function<Attempt(Guard, Sweeps)>& run, Guard guard) {
  Attempt last = run(guard, {});
  if (!last.swept_clean) {
    Attempt again = run(guard = Guard::kAlwaysSweep, {});
    if (again.verdict.failure) last = std::move(again);
    // It does not repeat, but it did happen.
    if (!last.verdict.failure) {
      last.verdict.failure = {kStrayWrite, "the last sweep found a changed byte",
                              last.verdict.operations};
    }
  }
  while (last.verdict.failure && last.sweeps.may_be_late(last.verdict.failure->operations)) {
    Attempt again = run(guard, last.sweeps.closer());
    if (!again.verdict.failure) break;
    last = std::move(again);
  }
  return std::move(last.verdict);
}

Verdict check_history(const History& history, const Implementation& implementation,
                      kernels::Device& device, const Observer& observer, Guard guard) {
  if (auto failure = check_kernel_inputs(history, device)) return {.failure = std::move(failure)};
  Observer once = observer;
  return traced(
      [&](Guard its_guard, Sweeps sweeps) {
        return check_operations(history, implementation, device, std::exchange(once, beat),
                                its_guard, sweeps);
      },
      guard);
}

}  // namespace kvproof::properties
