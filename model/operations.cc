#include "model/operations.h"

#include <utility>

namespace kvproof::model {
namespace {

Result run(Cache& cache, const FailAllocation& failure) {
  if (failure.after < 0) return refuse("the count is negative");
  cache.allocations_before_failure = failure.after;
  return {};
}

// What all operations on an existing request have in common.
template <class OnRequest>
Result run(Cache& cache, const OnRequest& operation) {
  constexpr bool kCloses = std::is_same_v<OnRequest, Close>;
  const auto found = cache.requests.find(operation.request);
  if (found == cache.requests.end()) return kCloses ? Result{} : refuse("no such request");
  if (found->second.leaving != Leaving::kNo && !kCloses) return refuse("the request is leaving");
  return model::run(cache, found->second, operation);
}

}  // namespace

std::pair<Result, Shortage> apply_in_place(Cache& cache, const Operation& operation) {
  const bool was_armed = cache.allocations_before_failure.has_value();
  const Result result = std::visit([&](const auto& known) { return run(cache, known); }, operation);
  if (result.outcome != Outcome::kOutOfMemory) return {result, Shortage::kNone};
  // An injected failure is used up when it strikes, and a real shortage leaves it waiting.
  const bool has_struck = was_armed && !cache.allocations_before_failure;
  return {result, has_struck ? Shortage::kInjected : Shortage::kReal};
}

Transition apply(Cache cache, const Operation& operation) {
  const auto [result, shortage] = apply_in_place(cache, operation);
  return {result, std::move(cache), shortage};
}

}  // namespace kvproof::model
