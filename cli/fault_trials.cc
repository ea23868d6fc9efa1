#include "cli/fault_trials.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <system_error>

#include "base/files/scratch_folder.h"
#include "base/files/spelling.h"
#include "base/files/text_input.h"
#include "properties/manager/history_file.h"

namespace kvproof::cli {
namespace {

using search::Clock;

double seconds_since(Clock::time_point start) {
  return search::Seconds(Clock::now() - start).count();
}

}  // namespace

Trial run_trial(const properties::Fault& fault, const search::Plan& plan, int32_t jobs) {
  const Clock::time_point start = Clock::now();
  const std::optional<properties::Counterexample> found =
      properties::hunt({.implementation = fault.implementation}, plan, jobs).counterexample;
  const double seconds = seconds_since(start);
  if (!found) return {.seconds = seconds};
  const auto device = kernels::open_device(kernels::Backend::kCpu);
  const auto broken_by = [&](const properties::Implementation& implementation) {
    const auto failure = check_history(found->history, implementation, *device).failure;
    return failure ? failure->rule : "";
  };
  return {found->failure.rule, std::ssize(found->history.operations), seconds,
          broken_by(fault.implementation) == found->failure.rule &&
              broken_by(properties::shipped_implementation()).empty()};
}

Trial run_trial(const properties::ExampleFault& fault, uint64_t seed) {
  const files::ScratchFolder folder;
  const Clock::time_point start = Clock::now();
  const managers::Report found = check_manager(fault.faulty, {.seed = seed, .out = folder.path()});
  const double seconds = seconds_since(start);
  if (found.passed()) return {.seconds = seconds};
  if (found.file.empty()) {
    throw std::system_error(std::make_error_code(std::errc::io_error),
                            "cannot save a history in " + folder.path());
  }
  const auto broken_by = [&](const managers::Factory& factory) {
    return check_manager(factory, {.replay = found.file}).rule;
  };
  return {found.rule, std::ssize(managers::read_history_file(found.file).operations), seconds,
          broken_by(fault.faulty) == found.rule && broken_by(fault.sound).empty()};
}

std::string runtime_fault_named(const std::string& name) {
  if (properties::find_fault(name) != nullptr) return name;
  if (std::ranges::count(properties::example_faults(), name, &properties::Bug::name) == 0)
    refuse_fault(name, "--fault: ");
  throw files::InputError(absl::StrCat(
      "--fault: ", name, " is in an example manager; run `kvproof faults ", name, " --measure`"));
}

void refuse_fault(const std::string& name, const std::string& place) {
  std::vector<std::string> names;
  for (const properties::Bug& bug : properties::faults()) names.emplace_back(bug.name);
  for (const properties::Bug& bug : properties::example_faults()) names.emplace_back(bug.name);
  throw files::InputError(absl::StrCat(place, properties::quoted(name), " is no fault; ",
                                       files::suggestion(name, names),
                                       "`kvproof faults` lists them"));
}

}  // namespace kvproof::cli
