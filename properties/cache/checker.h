// Runs operations on a subject, the model and a device, and checks the invariants after each.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "properties/cache/engine.h"
#include "properties/cache/implementation.h"
#include "properties/cache/invariants.h"
#include "properties/cache/lookout.h"
#include "properties/cache/situations.h"
#include "properties/cache/sweeps.h"
#include "properties/cache/views.h"
#include "properties/histories/history.h"
#include "properties/search/failure.h"

namespace kvproof::properties {

using search::Failure;

// The rule that a crash, a hang or an exception breaks.
inline constexpr char kRunsToItsEnd[] = "RUN-1";

// The first invariant of this stage that the evidence breaks.
std::optional<Failure> check_stage(Stage stage, const Evidence& evidence);

class Checker {
 public:
  // The config must be valid. Deep checks are on whatever it says.
  Checker(const Config& config, const Implementation& implementation, kernels::Device& device,
          Queueing queue = {}, Guard guard = Guard::kCheapest, Sweeps sweeps = Sweeps::always());

  // Is shown all evidence, and told whether it breaks an invariant.
  using Watcher = std::function<void(Stage, const Evidence&, bool fails)>;
  void watch(Watcher watcher) { watcher_ = std::move(watcher); }

  // None of these is to be called after a failure.
  std::optional<Failure> apply(const Operation& operation);
  // Waits for the work that is queued, and checks it.
  std::optional<Failure> drain();
  // Sweeps the tree and the pools, unless the last operation did.
  std::optional<Failure> sweep();
  // Whether the sweep that a large pool's memory may still owe finds nothing.
  bool sweeps_clean() { return engine_.sweeps_clean(); }

  const Result& last_result() const { return last_result_; }
  const Commands& last_commands() const { return subject_->commands(); }
  const Subject& subject() const { return *subject_; }
  // Only a sweep leaves more than the requests in it.
  const CacheView& view() const { return *views_.after(); }
  const Sweeps& sweeps() const { return sweeps_; }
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

  // Runs the operation on both sides, and checks the manager. If that holds, it returns what `then`
  // makes of the evidence.
  template <class Then>
  std::optional<Failure> judge(const Operation& operation, bool must_sweep, Then then);
  // Waits for the work of these operations. Returns the first that fails, by its place among them.
  std::optional<std::pair<size_t, Failure>> judge_device(std::span<Evidence> all);
  std::optional<std::string> hear_events();
  std::optional<Failure> check(Stage stage, const Evidence& evidence) const;

  Config config_;
  int32_t queue_depth_;
  std::unique_ptr<Subject> subject_;
  SubjectViews views_{*subject_};
  Sweeps sweeps_;
  Lookout lookout_;
  bool is_suspected_ = false;  // By the lookout, since the last sweep.
  model::Cache model_;
  ModelView model_view_;
  model::Listener listener_;
  Engine engine_;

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
  int64_t unswept_moves = 0;  // The operations that were owed a sweep and got none.
};

// Told of each operation that passed. Returning false ends the run early.
using Observer = std::function<bool(const Operation&, const Checker&)>;

struct Attempt {
  Verdict verdict;
  Sweeps sweeps;
  bool swept_clean = true;  // Otherwise a stray write was found, perhaps long after it was made.
};

// One run, which leaves out the kernel inputs.
Attempt check_operations(const History& history, const Implementation& implementation,
                         kernels::Device& device, const Observer& observer,
                         Guard guard = Guard::kCheapest, Sweeps sweeps = {});

// What a late sweep finds, of the tree or of the memory, is traced to its operation by running
// again.
Verdict traced(const std::function<Attempt(Guard, Sweeps)>& run, Guard guard = Guard::kCheapest);

std::optional<Failure> check_kernel_inputs(const History& history, kernels::Device& device);
// The kernel inputs, and then the operations, traced.
Verdict check_history(const History& history, const Implementation& implementation,
                      kernels::Device& device, const Observer& observer = nullptr,
                      Guard guard = Guard::kCheapest);

}  // namespace kvproof::properties
