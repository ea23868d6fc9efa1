#include "cli/check_flags.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <random>
#include <thread>

#include "cli/geometry_flags.h"
#include "cli/input.h"
#include "properties/faults/faults.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;

using properties::Features;
using properties::kFeatureNames;

Features named_features(const Flags& flags) {
  Features features;
  for (size_t at = 0; at < properties::kFeatureCount; ++at)
    features[at] = std::ranges::count(flags.features, kFeatureNames[at]) > 0;
  return features;
}

Features switched_off(const Config& layout) {
  return Features()
      .set(properties::kDrafts, layout.draft_tokens == 0)
      .set(properties::kPartialReuse, !layout.partial_reuse)
      .set(properties::kHostTier, !layout.has_host_tier())
      .set(properties::kContextParallel, layout.ranks == 1)
      .set(properties::kEvents, !layout.kv_events);
}

}  // namespace

properties::Implementation implementation_of(const Flags& flags) {
  const properties::Fault* fault = properties::find_fault(flags.fault);
  return fault == nullptr ? properties::shipped_implementation() : fault->implementation;
}

properties::CacheSubject cache_subject_of(const Flags& flags) {
  properties::CacheSubject subject{.implementation = implementation_of(flags),
                                   .fault = flags.fault,
                                   .backend = flags.backend,
                                   .layout = config_of(flags, {}),
                                   .wants_marks = !flags.corpus.empty()};
  if (flags.features.empty()) return subject;
  const Features named = named_features(flags);
  const Features off = subject.layout ? switched_off(*subject.layout) : Features();
  for (size_t at = 0; at < properties::kFeatureCount; ++at) {
    if (!(named & off)[at]) continue;
    throw InputError(StrCat("--features: this layout has ", kFeatureNames[at],
                            " switched off; edit what `kvproof layout --as-config` prints"));
  }
  subject.features = std::ranges::count(flags.features, "all") > 0 ? ~Features() : named;
  subject.asked_features = *subject.features & ~off;
  return subject;
}

search::Plan plan_of(const Flags& flags) {
  const double usual_seconds = flags.subject.is_engine() ? 60 : 10;
  search::Plan plan{.seed = flags.seed ? *flags.seed : std::random_device()(),
                    .is_seed_drawn = !flags.seed,
                    .shard = flags.shard.value_or(search::Shard{}),
                    .histories = flags.histories,
                    .operations = flags.operations,
                    .known = known_of(flags).value_or(search::KnownFailures()),
                    .shrink_time = search::Seconds(flags.shrink_seconds),
                    .corpus = flags.corpus,
                    .out = flags.out};
  if (flags.seconds || (!flags.histories && !flags.operations))
    plan.time = search::Seconds(flags.seconds.value_or(usual_seconds));
  if (flags.timeout_seconds) plan.timeout = search::Seconds(*flags.timeout_seconds);
  return plan;
}

std::optional<search::KnownFailures> known_of(const Flags& flags) {
  if (flags.known.empty()) return {};
  return search::KnownFailures::read(flags.known);
}

int32_t jobs_of(const Flags& flags, int32_t most_by_default) {
  const auto cores = static_cast<int32_t>(std::thread::hardware_concurrency());
  return flags.jobs.value_or(std::clamp(cores, 1, most_by_default));
}

}  // namespace kvproof::cli
