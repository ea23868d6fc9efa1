// Runs operations on a subject, the model and a device, and checks every invariant after each.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "properties/cache/engine.h"
#include "properties/cache/implementation.h"
#include "properties/cache/invariants.h"
#include "properties/cache/situations.h"
#include "properties/histories/history.h"
#include "properties/search/failure.h"

namespace kvproof::properties {

using search::Failure;

// The first invariant of this stage that the evidence breaks.
std::optional<Failure> check_stage(Stage stage, const Evidence& evidence);

class Checker {
 public:
  // The config must be valid. Deep checks are on whatever it says.
  Checker(const Config& config, const Implementation& implementation, kernels::Device& device,
          Queueing queue = {}, Guard guard = Guard::kCheapest);

  // Is shown all evidence, and told whether it breaks an invariant.
  using Watcher = std::function<void(Stage, const Evidence&, bool fails)>;
  void watch(Watcher watcher) { watcher_ = std::move(watcher); }

  // Neither is to be called after a failure.
  std::optional<Failure> apply(const Operation& operation);
  // Waits for the work that is queued, and checks it.
  std::optional<Failure> drain();
  // Whether the sweep that a large pool may still owe finds nothing.
  bool sweeps_clean() { return engine_.sweeps_clean(); }

  const Result& last_result() const { return last_result_; }
  const Commands& last_commands() const { return subject_->commands(); }
  const CacheView& view() const { return *view_; }
  const Reached& reached() const { return reached_; }
  int64_t operations() const { return operations_; }

 private:
  // An operation whose work has yet to be checked.
  struct Queued {
    int64_t number;
    Operation operation;
    Commands commands;
    std::shared_ptr<const CacheView> before;
    std::shared_ptr<const CacheView> after;
  };

  std::optional<std::string> hear_events();
  std::optional<Failure> check(Stage stage, const Evidence& evidence) const;

  Config config_;
  int32_t queue_depth_;
  std::unique_ptr<Subject> subject_;
  model::Cache model_;
  CacheView model_view_;
  model::Listener listener_;
  Engine engine_;
  std::shared_ptr<const CacheView> view_;
  std::vector<Queued> queued_;
  Meetings meetings_;
  Result last_result_;
  Reached reached_;
  Watcher watcher_;
  int64_t operations_ = 0;
};

struct Verdict {
  int64_t operations = 0;
  Reached reached;
  std::optional<Failure> failure;
};

// Told of each operation that passed. Returning false ends the run early.
using Observer = std::function<bool(const Operation&, const Checker&)>;

// A stray write that a late sweep finds is traced to its operation by running again.
Verdict check_history(const History& history, const Implementation& implementation,
                      kernels::Device& device, const Observer& observer = nullptr,
                      Guard guard = Guard::kCheapest);

}  // namespace kvproof::properties
