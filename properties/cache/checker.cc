#include "properties/cache/checker.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

namespace kvproof::properties {
namespace {

constexpr char kStrayWrite[] = "MEM-3";

Config with_deep_checks(Config config) {
  config.deep_checks = true;
  return config;
}

std::optional<Failure> check_kernel_alone(const KernelInput& input, kernels::Device& device) {
  for (const Invariant& invariant : invariants()) {
    if (invariant.stage != Stage::kKernelsAlone) continue;
    if (Violation violation = invariant.check_alone(input, device)) {
      return Failure{.rule = invariant.id,
                     .detail = std::move(*violation),
                     .place = traits_of(input.kernel).name};
    }
  }
  return {};
}

struct Attempt {
  Verdict verdict;
  bool swept_clean = true;
};

Attempt attempt(const History& history, const Implementation& implementation,
                kernels::Device& device, const Observer& observer, Guard guard) {
  Checker checker(history.config, implementation, device, history.queue, guard);
  std::optional<Failure> failure;
  for (const Operation& operation : history.operations) {
    failure = checker.apply(operation);
    if (failure || (observer && !observer(operation, checker))) break;
  }
  if (!failure) failure = checker.drain();
  const bool swept_clean = failure ? failure->rule != kStrayWrite : checker.sweeps_clean();
  return {{checker.operations(), checker.reached(), std::move(failure)}, swept_clean};
}

}  // namespace

std::optional<Failure> check_stage(Stage stage, const Evidence& evidence) {
  for (const Invariant& invariant : invariants()) {
    if (invariant.stage != stage) continue;
    if (Violation violation = invariant.check(evidence)) {
      return Failure{invariant.id, std::move(*violation)};
    }
  }
  return {};
}

Checker::Checker(const Config& config, const Implementation& implementation,
                 kernels::Device& device, Queueing queue, Guard guard)
    : config_(with_deep_checks(config)),
      queue_depth_(queue.depth),
      subject_(implementation.make_manager(config_)),
      model_{config_},
      engine_(device, config_, implementation, queue, guard),
      view_(std::make_shared<CacheView>(subject_->view())) {}

std::optional<std::string> Checker::hear_events() {
  const std::vector<KvEvent>& events = subject_->commands().events;
  for (size_t at = 0; at < events.size(); ++at) {
    if (const std::optional<std::string_view> why = listener_.hear(events[at])) {
      return absl::StrCat("event ", at + 1, " of ", events.size(),
                          events[at].kind == KvEvent::Kind::kStored ? " stores" : " removes",
                          events[at].group ? " a block of node " : " node ", events[at].node,
                          ", but ", std::string(*why));
    }
  }
  return {};
}

std::optional<Failure> Checker::check(Stage stage, const Evidence& evidence) const {
  std::optional<Failure> failure = check_stage(stage, evidence);
  if (watcher_) watcher_(stage, evidence, failure.has_value());
  return failure;
}

std::optional<Failure> Checker::apply(const Operation& operation) {
  ++operations_;
  last_result_ = subject_->apply(operation);
  const auto before = std::exchange(view_, std::make_shared<CacheView>(subject_->view()));
  model::Transition transition = model::apply(std::move(model_), operation);
  model_ = std::move(transition.cache);
  model_view_ = model::view(model_);
  const Evidence evidence{config_,     operation, last_result_,      subject_->commands(),
                          *before,     *view_,    transition.result, model_,
                          model_view_, listener_, hear_events(),     transition.shortage};
  if (std::optional<Failure> failure = check(Stage::kManager, evidence)) {
    failure->operations = operations_;
    return failure;
  }
  reached_.count(evidence, meetings_.observe(evidence), std::ssize(queued_));
  if (engine_.enqueue(evidence, operations_)) {
    queued_.push_back({operations_, operation, evidence.commands, before, view_});
  }
  return std::ssize(queued_) > queue_depth_ ? drain() : std::nullopt;
}

std::optional<Failure> Checker::drain() {
  if (queued_.empty()) return {};
  std::vector<std::vector<DeviceEvidence>> seen = engine_.drain();
  auto ranks = seen.begin();
  for (const Queued& one : std::exchange(queued_, {})) {
    const Evidence evidence{
        config_, one.operation, {},        one.commands, *one.before, *one.after,         {},
        model_,  model_view_,   listener_, {},           {},          std::move(*ranks++)};
    std::optional<Failure> failure = check(Stage::kDevice, evidence);
    if (!failure) continue;
    failure->operations = operations_;
    if (queue_depth_ > 0) {
      failure->detail = absl::StrCat("with work queued, seen in that of operation ", one.number,
                                     ": ", failure->detail);
    }
    return failure;
  }
  return {};
}

Verdict check_history(const History& history, const Implementation& implementation,
                      kernels::Device& device, const Observer& observer, Guard guard) {
  for (const KernelInput& input : history.kernel_inputs) {
    if (auto failure = check_kernel_alone(input, device)) return {.failure = std::move(failure)};
  }
  Attempt first = attempt(history, implementation, device, observer, guard);
  if (first.swept_clean || device.backend() == kernels::Backend::kCpu) return first.verdict;
  Verdict traced = attempt(history, implementation, device, nullptr, Guard::kAlwaysSweep).verdict;
  if (traced.failure) return traced;
  // It does not repeat, but it did happen.
  if (!first.verdict.failure) {
    first.verdict.failure = {kStrayWrite, "the last sweep found a changed byte",
                             first.verdict.operations};
  }
  return first.verdict;
}

}  // namespace kvproof::properties
