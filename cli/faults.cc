// `kvproof faults`: the known bugs, and with --measure how soon each is found.
#include "properties/faults/faults.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/fault_trials.h"
#include "cli/input.h"
#include "cli/report.h"

namespace kvproof::cli {
namespace {

using absl::StrFormat;
using nlohmann::ordered_json;
using properties::Likeness;

constexpr uint64_t kSeeds = 5;  // From 1 on.
constexpr double kDefaultSeconds = 60;
constexpr char kTrialRow[] = "%-26s %-12s %8s %8s %10s  %s\n";

struct Listed {
  const properties::Bug* bug;
  bool is_runtime;
  std::function<Trial(uint64_t seed)> hunt;
};

double seconds_allowed(const Flags& flags) { return flags.seconds.value_or(kDefaultSeconds); }

std::vector<Listed> chosen_faults(const Flags& flags) {
  std::vector<Listed> all;
  for (const properties::Fault& fault : properties::faults()) {
    const auto hunt = [&fault, &flags](uint64_t seed) {
      return run_trial(fault, {.seed = seed, .time = search::Seconds(seconds_allowed(flags))},
                       jobs_of(flags));
    };
    all.push_back({&fault, true, hunt});
  }
  for (const properties::ExampleFault& fault : properties::example_faults()) {
    all.push_back({&fault, false, [&fault](uint64_t seed) { return run_trial(fault, seed); }});
  }
  // The examples go before the faults that are made up, which come last.
  const auto is_made_up = [](const Listed& one) { return one.bug->likeness == Likeness::kMadeUp; };
  std::rotate(std::ranges::find_if(all, is_made_up), all.begin() + std::ssize(properties::faults()),
              all.end());
  if (flags.fault.empty()) return all;
  std::erase_if(all, [&](const Listed& one) { return one.bug->name != flags.fault; });
  if (all.empty()) refuse_fault(flags.fault);
  return all;
}

ordered_json to_json(const Listed& fault) {
  return {{"name", fault.bug->name},
          {"source", fault.bug->source},
          {"runtime", fault.is_runtime},
          {"mistake", fault.bug->mistake},
          {"kind", name_of(fault.bug->likeness)}};
}

struct Measurement {
  std::vector<Trial> trials;
  std::vector<uint64_t> missed_seeds;

  template <class Number>
  std::vector<Number> sorted(Number Trial::* field) const {
    std::vector<Number> numbers;
    numbers.reserve(trials.size());
    for (const Trial& trial : trials) numbers.push_back(trial.*field);
    std::ranges::sort(numbers);
    return numbers;
  }

  std::set<std::string> invariants() const {
    std::set<std::string> ids;
    for (const Trial& trial : trials) {
      if (trial.is_confirmed) ids.insert(trial.invariant);
    }
    return ids;
  }
};

Measurement measure(const Listed& fault, const Flags& flags, Progress& progress) {
  Measurement measured;
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    progress.show(absl::StrCat(fault.bug->name, ", seed ", seed));
    const Trial& trial = measured.trials.emplace_back(fault.hunt(seed));
    if (!trial.is_confirmed || trial.seconds > seconds_allowed(flags))
      measured.missed_seeds.push_back(seed);
  }
  progress.erase();
  return measured;
}

ordered_json to_json(const Listed& fault, const Measurement& measured) {
  ordered_json object = to_json(fault);
  object["caught"] = measured.missed_seeds.empty();
  object["invariants"] = measured.invariants();
  object["median_seconds"] = measured.sorted(&Trial::seconds)[kSeeds / 2];
  object["median_operations"] = measured.sorted(&Trial::operations)[kSeeds / 2];
  uint64_t seed = 0;
  for (const Trial& trial : measured.trials) {
    object["trials"].push_back(
        {{"seed", ++seed},
         {"invariant", trial.is_confirmed ? ordered_json(trial.invariant) : nullptr},
         {"seconds", trial.seconds},
         {"operations", trial.operations}});
  }
  return object;
}

std::string row_of(const Listed& fault, const Measurement& measured) {
  const std::vector<double> seconds = measured.sorted(&Trial::seconds);
  return StrFormat(kTrialRow, fault.bug->name, name_of(fault.bug->likeness),
                   StrFormat("%.2f s", seconds[kSeeds / 2]), StrFormat("%.2f s", seconds.back()),
                   absl::StrCat(measured.sorted(&Trial::operations)[kSeeds / 2]),
                   measured.missed_seeds.empty()
                       ? absl::StrJoin(measured.invariants(), ", ")
                       : "MISSED with seeds " + absl::StrJoin(measured.missed_seeds, ", "));
}

Exit measure_all(const std::vector<Listed>& faults, const Flags& flags, Console& console) {
  if (!flags.json) {
    console.results << StrFormat(kTrialRow, "fault", "kind", "median", "slowest", "operations",
                                 "found by");
  }
  Progress progress = console.progress();
  ordered_json list;
  size_t caught = 0;
  for (const Listed& fault : faults) {
    const Measurement measured = measure(fault, flags, progress);
    caught += measured.missed_seeds.empty() ? 1 : 0;
    list.push_back(to_json(fault, measured));
    if (!flags.json) console.results << row_of(fault, measured) << std::flush;
  }
  if (flags.json) {
    print_json({{"faults", list}}, console);
  } else {
    console.results << StrFormat("%s  %d of %d caught within %g s, with each of %d seeds\n",
                                 caught == faults.size() ? "ok" : "FAILED", caught, faults.size(),
                                 seconds_allowed(flags), kSeeds);
  }
  return caught == faults.size() ? Exit::kHolds : Exit::kViolation;
}

}  // namespace

Exit list_faults(const Flags& flags, Console& console) {
  const std::vector<Listed> faults = chosen_faults(flags);
  if (flags.measure) return measure_all(faults, flags, console);
  ordered_json list;
  for (const Listed& fault : faults) {
    list.push_back(to_json(fault));
    if (flags.json) continue;
    const properties::Bug& bug = *fault.bug;
    console.results << StrFormat(
        "%s  (%s%s%s)\n    %s\n", bug.name,
        bug.likeness == Likeness::kAnalogue ? "analogue of " : "", bug.source,
        fault.is_runtime ? "" : "; in an example manager, so not for --fault", bug.mistake);
  }
  if (flags.json) print_json({{"faults", list}}, console);
  return Exit::kHolds;
}

}  // namespace kvproof::cli
