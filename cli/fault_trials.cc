#include "cli/fault_trials.h"

#include <chrono>
#include <system_error>

#include "base/files/scratch_folder.h"
#include "properties/manager/history_file.h"

namespace kvproof::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return properties::Seconds(Clock::now() - start).count();
}

}  // namespace

Trial run_trial(const properties::Fault& fault, properties::Campaign campaign) {
  campaign.implementation = fault.implementation;
  const Clock::time_point start = Clock::now();
  const std::optional<properties::Counterexample> found = run_campaign(campaign).counterexample;
  const double seconds = seconds_since(start);
  if (!found) return {.seconds = seconds};
  const auto device = kernels::open_device(campaign.backend);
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

}  // namespace kvproof::cli
