#include "cli/fault_trials.h"

#include <chrono>
#include <filesystem>
#include <random>
#include <system_error>

#include "managers/history_file.h"

namespace kvproof::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return properties::Seconds(Clock::now() - start).count();
}

// A new folder, removed at the end.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::random_device random;
    do {
      path_ = std::filesystem::temp_directory_path() / ("kvproof-" + std::to_string(random()));
    } while (!std::filesystem::create_directory(path_));
  }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  std::string path() const { return path_; }

 private:
  std::filesystem::path path_;
};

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
    return failure ? failure->invariant : nullptr;
  };
  return {found->failure.invariant->id, std::ssize(found->history.operations), seconds,
          broken_by(fault.implementation) == found->failure.invariant &&
              broken_by(properties::shipped_implementation()) == nullptr};
}

Trial run_trial(const properties::ExampleFault& fault, uint64_t seed) {
  const ScratchFolder folder;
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
