// kvproof's own manager and kernels as a domain of the search.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "properties/cache/checker.h"
#include "properties/cache/counterexample.h"
#include "properties/histories/features.h"
#include "properties/search/plan.h"

namespace kvproof::properties {

struct CacheSubject {
  Implementation implementation = shipped_implementation();
  std::string fault;  // Its name, if the implementation has one.
  std::optional<kernels::Backend> backend = kernels::Backend::kCpu;  // Without one, the best.
  std::optional<Config> layout;      // Without one, each history draws its own.
  std::optional<Features> features;  // Likewise.
  Features asked_features;           // A run that does not use each of these is no pass.
  // On the cpu, the seed's histories take turns at 32 and 64 lanes, and any other gets both.
  bool tries_both_lane_counts = true;
  bool wants_marks = false;
  Observer observer;         // Of the first lane count.
  bool plays_tapes = false;  // Also on the cpu, where they are no gain. A GPU always does.
};

std::shared_ptr<search::AnyDomain> cache_domain(CacheSubject subject);

struct Hunt {
  search::Report report;
  std::optional<Counterexample> counterexample;
};

// A plain check within this process. Throws what the domain throws.
Hunt hunt(const CacheSubject& subject, const search::Plan& plan, int32_t jobs = 1);

}  // namespace kvproof::properties
