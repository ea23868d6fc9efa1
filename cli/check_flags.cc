#include "cli/check_flags.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <random>

#include "cli/input.h"
#include "properties/faults/faults.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;

// Otherwise a run would pass that had never used them.
void require_named_features(const Flags& flags, const Config& layout) {
  using namespace properties;  // NOLINT(google-build-using-namespace): for the features.
  for (const auto& [feature, is_on] :
       {std::pair(kDrafts, layout.draft_tokens > 0), std::pair(kPartialReuse, layout.partial_reuse),
        std::pair(kHostTier, layout.has_host_tier()), std::pair(kContextParallel, layout.ranks > 1),
        std::pair(kEvents, layout.kv_events)}) {
    if (is_on || std::ranges::count(flags.features, kFeatureNames[feature]) == 0) continue;
    throw InputError(StrCat("--features: this layout has ", kFeatureNames[feature],
                            " switched off; edit what `kvproof layout --as-config` prints"));
  }
}

}  // namespace

properties::Implementation implementation_of(const Flags& flags) {
  const properties::Fault* fault = properties::find_fault(flags.fault);
  return fault == nullptr ? properties::shipped_implementation() : fault->implementation;
}

std::optional<properties::Features> features_of(const Flags& flags,
                                                const std::optional<Config>& layout) {
  if (flags.features.empty()) return {};
  if (layout) require_named_features(flags, *layout);
  properties::Features features;
  for (size_t at = 0; at < properties::kFeatureCount; ++at) {
    features[at] = std::ranges::any_of(flags.features, [&](const std::string& name) {
      return name == "all" || name == properties::kFeatureNames[at];
    });
  }
  return features;
}

std::optional<properties::Seconds> time_of(const Flags& flags) {
  constexpr double kDefaultSeconds = 10;
  if (!flags.seconds && (flags.histories || flags.operations)) return {};
  return properties::Seconds(flags.seconds.value_or(kDefaultSeconds));
}

uint64_t seed_of(const Flags& flags) { return flags.seed ? *flags.seed : std::random_device()(); }

}  // namespace kvproof::cli
