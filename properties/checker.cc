#include "properties/checker.h"

#include <algorithm>
#include <utility>

#include "properties/checks.h"

namespace kvproof::properties {
namespace {

Config with_deep_checks(Config config) {
  config.deep_checks = true;
  return config;
}

struct Attempt {
  Verdict verdict;
  bool swept_clean = true;
};

Attempt attempt(const History& history, const Implementation& implementation,
                kernels::Device& device, const Observer& observer, Guard guard) {
  Checker checker(history.config, implementation, device, guard);
  std::optional<Failure> failure;
  for (const Operation& operation : history.operations) {
    failure = checker.apply(operation);
    if (failure || (observer && !observer(operation, checker))) break;
  }
  const bool swept_clean =
      failure ? failure->invariant->check != nothing_else_is_written : checker.finish();
  return {{checker.operations(), checker.reached(), std::move(failure)}, swept_clean};
}

}  // namespace

std::optional<Failure> check_stage(Stage stage, const Evidence& evidence) {
  for (const Invariant& invariant : invariants()) {
    if (invariant.stage != stage) continue;
    if (Violation violation = invariant.check(evidence)) {
      return Failure{&invariant, 0, std::move(*violation)};
    }
  }
  return {};
}

Checker::Checker(const Config& config, const Implementation& implementation,
                 kernels::Device& device, Guard guard)
    : config_(with_deep_checks(config)),
      subject_(implementation.make_manager(config_)),
      model_{config_},
      engine_(device, config_, implementation.table_layouts(config_), guard),
      view_(subject_->view()) {}

std::optional<Failure> Checker::apply(const Operation& operation) {
  ++operations_;
  last_result_ = subject_->apply(operation);
  const CacheView before = std::exchange(view_, subject_->view());
  model::Transition transition = model::apply(std::move(model_), operation);
  model_ = std::move(transition.cache);
  const CacheView model_view = model::view(model_);
  Evidence evidence{config_,           operation, last_result_, subject_->commands(), before, view_,
                    transition.result, model_,    model_view,   engine_.tables()};

  std::optional<Failure> failure = check_stage(Stage::kManager, evidence);
  if (!failure) {
    evidence.device = engine_.run(evidence, operations_);
    failure = check_stage(Stage::kDevice, evidence);
  }
  if (failure) {
    failure->operations = operations_;
  } else {
    reached_.count(evidence);
  }
  return failure;
}

bool Checker::finish() { return !engine_.memory().owes_sweep() || !engine_.memory().sweep(); }

Verdict check_history(const History& history, const Implementation& implementation,
                      kernels::Device& device, const Observer& observer, Guard guard) {
  Attempt first = attempt(history, implementation, device, observer, guard);
  if (first.swept_clean || device.backend() == kernels::Backend::kCpu) return first.verdict;
  Verdict traced = attempt(history, implementation, device, nullptr, Guard::kAlwaysSweep).verdict;
  if (traced.failure) return traced;
  // It does not repeat, but it did happen.
  if (!first.verdict.failure) {
    const auto mem = std::ranges::find(invariants(), &nothing_else_is_written, &Invariant::check);
    first.verdict.failure = {&*mem, first.verdict.operations,
                             "the last sweep found a changed byte"};
  }
  return first.verdict;
}

}  // namespace kvproof::properties
