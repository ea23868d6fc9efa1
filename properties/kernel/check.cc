#include "properties/kernel/check.h"

#include <absl/strings/str_cat.h>

#include <chrono>
#include <utility>

#include "properties/kernel/case_text.h"
#include "properties/kernel/judge.h"
#include "properties/kernel/scene_shrinker.h"
#include "properties/kernel/scene_source.h"
#include "properties/search/rules.h"

namespace kvproof::contracts {
namespace {

using absl::StrCat;
using Clock = std::chrono::steady_clock;

struct Failure {
  std::vector<Case> cases;  // All of its scene.
  size_t failing = 0;
  Observation observation;
  Verdict verdict;
};

std::optional<Failure> run(std::vector<Case> cases, const Runner& runner) {
  for (size_t at = 0; at < cases.size(); ++at) {
    Observation observation = runner.run(cases[at]);
    if (std::optional<Verdict> verdict = judge(cases[at], observation)) {
      return Failure{std::move(cases), at, std::move(observation), std::move(*verdict)};
    }
  }
  return {};
}

std::string size_words(const Scene& scene) {
  const size_t rows = scene.rows.size();
  const int32_t tokens = scene.step_tokens();
  return StrCat(rows, rows == 1 ? " row and " : " rows and ", tokens,
                tokens == 1 ? " token" : " tokens");
}

// Returns how it went, for the report.
std::string shrink_failure(Failure& failure, const Scene& scene, const Contract& contract,
                           const Runner& runner, const Conventions& conventions,
                           const KernelOptions& options) {
  const Clock::time_point deadline = Clock::now() + options.shrink_time;
  const char* stopped = failure.observation.is_fatal ? ", until the device was lost" : nullptr;
  const Runner watched{[&](const Case& one) {
    Observation observation = runner.run(one);
    if (observation.is_fatal) stopped = ", until the device was lost";
    return observation;
  }};
  shrink(scene, conventions, [&](const Scene& candidate) {
    if (stopped == nullptr && Clock::now() >= deadline) stopped = ", until time ran out";
    if (stopped != nullptr || !is_legal(candidate, contract, conventions)) return false;
    std::vector<Case> cases = cases_of(candidate, contract, conventions, options.poisoned_zones);
    // Much of a scene means nothing to any one kernel, and a run may cost a restart.
    if (cases == failure.cases) return true;
    std::optional<Failure> smaller = run(std::move(cases), watched);
    if (!smaller || smaller->verdict.rule != failure.verdict.rule) return false;
    failure = std::move(*smaller);
    return true;
  });
  return StrCat("shrunk from ", size_words(scene), stopped == nullptr ? "" : stopped);
}

}  // namespace

Checked check(std::string_view kernel, const Runner& runner, const Conventions& conventions,
              const KernelOptions& options) {
  const Contract& contract = find_contract(kernel);
  if (options.cases < 1) throw std::invalid_argument("cases must be at least 1");
  SceneSource source(contract, conventions, options.seed);
  const std::string detectors = StrCat("  stray accesses looked for with: ", runner.detectors);
  KernelReport report;
  while (report.cases < options.cases) {
    const Scene scene = source.next();
    ++report.cases;
    for (const std::string& name : situations_of(scene, contract, conventions)) {
      ++report.reached[name];
    }
    std::optional<Failure> failure =
        run(cases_of(scene, contract, conventions, options.poisoned_zones), runner);
    if (!failure) continue;
    const std::string how = shrink_failure(*failure, scene, contract, runner, conventions, options);
    Case& failing = failure->cases[failure->failing];
    report.rule = failure->verdict.rule;
    report.text = StrCat(search::headline(report.rule), "\n  ", contract.name, ": ",
                         contract.statement, "\n  ", runner.subject, ", case ", report.cases,
                         " of seed ", options.seed, ", ", how, "\n  ", failure->verdict.text, "\n",
                         case_text(failing, failure->observation), detectors);
    return {std::move(report), std::move(failing)};
  }
  report.text = StrCat("ok  ", contract.name, ": ", runner.subject, " passed ", report.cases,
                       " cases of seed ", options.seed, "\n", detectors);
  return {std::move(report)};
}

}  // namespace kvproof::contracts
