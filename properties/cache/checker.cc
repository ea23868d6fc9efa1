#include "properties/cache/checker.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

namespace kvproof::properties {
namespace {

Config with_deep_checks(Config config) {
  config.deep_checks = true;
  return config;
}

}  // namespace

std::optional<Failure> check_stage(Stage stage, const Evidence& evidence) {
  for (const Invariant& invariant : invariants()) {
    if (invariant.stage != stage || !invariant.applies_to(evidence)) continue;
    if (Violation violation = invariant.check(evidence)) {
      return Failure{invariant.id, std::move(*violation)};
    }
  }
  return {};
}

Checker::Checker(const Config& config, const Implementation& implementation,
                 kernels::Device& device, Queueing queue, Guard guard, Sweeps sweeps)
    : config_(with_deep_checks(config)),
      queue_depth_(queue.depth),
      subject_(implementation.make_manager(config_)),
      sweeps_(sweeps),
      model_{config_},
      engine_(device, config_, implementation, queue, guard) {}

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
  if (failure) failure->operations = operations_;
  if (watcher_) watcher_(stage, evidence, failure.has_value());
  return failure;
}

template <class Then>
std::optional<Failure> Checker::judge(const Operation& operation, bool must_sweep, Then then) {
  const auto [expected, shortage] = model::apply_in_place(model_, operation);
  // A refusal, a probe or a commit may go wrong in the tree alone.
  const bool moves_blocks = model_view_.follow(model_) || !expected.ok() ||
                            std::holds_alternative<Probe>(operation) ||
                            std::holds_alternative<Commit>(operation);
  const bool is_sweep = must_sweep || !views_.can_be_partial() ||
                        sweeps_.is_due(operations_, moves_blocks, std::ssize(model_.published));
  model_view_.set_whole(model_, is_sweep);
  views_.prepare(is_sweep, moves_blocks);
  last_result_ = subject_->apply(operation);
  views_.follow();

  Evidence evidence{config_,
                    operation,
                    last_result_,
                    subject_->commands(),
                    *views_.before(),
                    *views_.after(),
                    expected,
                    model_,
                    model_view_.view(),
                    listener_,
                    hear_events(),
                    shortage,
                    {},
                    is_sweep,
                    moves_blocks};
  if (std::optional<Failure> failure = check(Stage::kManager, evidence)) return failure;
  if (is_sweep) sweeps_.note_clean(operations_);
  is_suspected_ = moves_blocks && !Sweeps::is_small(std::ssize(model_.published)) &&
                  lookout_.suspects(evidence);
  return then(evidence);
}

std::optional<Failure> Checker::apply(const Operation& operation) {
  // Not sooner, as the caller may want the last operation's result and commands.
  if (is_suspected_) {
    if (std::optional<Failure> failure = sweep()) return failure;
  }
  ++operations_;
  return judge(operation, false, [&](Evidence& evidence) -> std::optional<Failure> {
    reached_.count(evidence, meetings_.observe(evidence), std::ssize(queued_));
    if (!engine_.enqueue(evidence, operations_)) return {};
    if (queue_depth_ == 0) {
      auto failed = judge_device({&evidence, 1});
      return failed ? std::optional(std::move(failed->second)) : std::nullopt;
    }
    queued_.push_back({operations_, operation, evidence.commands, views_.before(), views_.after()});
    return std::ssize(queued_) > queue_depth_ ? drain() : std::nullopt;
  });
}

// A probe for nothing changes nothing.
std::optional<Failure> Checker::sweep() {
  if (views_.is_whole()) return {};
  views_.distrust();
  return judge(Probe{}, true, [](const Evidence& /*evidence*/) { return std::nullopt; });
}

std::optional<std::pair<size_t, Failure>> Checker::judge_device(std::span<Evidence> all) {
  if (engine_.is_judged_on_tape()) {
    engine_.expect(all);
    return {};
  }
  std::vector<std::vector<DeviceEvidence>> seen = engine_.drain();
  for (size_t at = 0; at < all.size(); ++at) {
    all[at].ranks = std::move(seen[at]);
    if (std::optional<Failure> failure = check(Stage::kDevice, all[at]))
      return std::pair(at, std::move(*failure));
  }
  return {};
}

std::optional<Failure> Checker::drain() {
  if (queued_.empty()) return {};
  const absl::Cleanup forget = [&] { queued_.clear(); };
  std::vector<Evidence> all;
  all.reserve(queued_.size());
  for (const Queued& one : queued_) {
    all.push_back({config_,
                   one.operation,
                   {},
                   one.commands,
                   *one.before,
                   *one.after,
                   {},
                   model_,
                   model_view_.view(),
                   listener_});
  }
  auto failed = judge_device(all);
  if (!failed) return {};
  auto& [at, failure] = *failed;
  failure.detail = absl::StrCat("with work queued, seen in that of operation ", queued_[at].number,
                                ": ", failure.detail);
  return std::move(failure);
}

}  // namespace kvproof::properties
