#include "properties/faults/faults.h"

#include <nlohmann/json.hpp>
#include <set>

#include "cli/fault_trials.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using nlohmann::json;
using properties::ExampleFault;
using properties::Fault;
using testing::Contains;

constexpr int64_t kFoundingFaults = 6;  // They come first.

class Faults : public OnDevice {};

TEST_P(Faults, find_each_fault_and_shrink_it) {
  const kernels::Backend backend = GetParam().backend;
  search::Plan plan{.histories = 5000, .shrink_time = search::Seconds(3600)};
  for (const Fault& fault : properties::faults()) {
    if ((fault.is_race || fault.needs_cpu) && backend != kernels::Backend::kCpu) continue;
    const bool is_founding = &fault - properties::faults().data() < kFoundingFaults;
    for (uint64_t seed = 0; seed < (is_founding ? 5U : 2U); ++seed) {
      plan.seed = seed + GetParam().lanes;
      SCOPED_TRACE(testing::Message() << fault.name << ", seed " << plan.seed);
      const auto found =
          properties::hunt({.implementation = fault.implementation, .backend = backend}, plan)
              .counterexample;
      ASSERT_TRUE(found);
      EXPECT_THAT(fault.caught_by, Contains(found->failure.rule));
      // A round trip through the host takes three requests, and so 14 operations.
      EXPECT_LE(found->history.operations.size(), is_founding ? 12 : 16);
      const auto replayed = [&](const properties::Implementation& implementation) {
        return verdict_of(check_history(found->history, implementation, device()).failure);
      };
      EXPECT_EQ(replayed(fault.implementation), verdict_of(found->failure));
      EXPECT_EQ(replayed(properties::shipped_implementation()), "ok");
    }
  }
}

KVPROOF_TEST_ON_EVERY_BACKEND(Faults);

TEST(ExampleFaults, are_found_and_shrunk) {
  for (const ExampleFault& fault : properties::example_faults()) {
    for (uint64_t seed = 1; seed <= 3; ++seed) {
      SCOPED_TRACE(testing::Message() << fault.name << ", seed " << seed);
      const cli::Trial trial = cli::run_trial(fault, seed);
      EXPECT_THAT(fault.caught_by, Contains(trial.invariant));
      EXPECT_TRUE(trial.is_confirmed);
      EXPECT_LE(trial.operations, 12);
    }
  }
}

TEST(ExampleFaults, have_managers_that_pass_without_them) {
  for (const ExampleFault& fault : properties::example_faults()) {
    const managers::Report report = check_manager(fault.sound, {.operations = 5000, .out = ""});
    EXPECT_TRUE(report.passed()) << report.text;
    EXPECT_THAT(report.reached, Contains(testing::Key("a prefix is hit")));
    EXPECT_THAT(report.reached, Contains(testing::Key("a block is given a new use")));
  }
}

// A fault that broke every history would say nothing of the checks.
TEST(FaultList, has_none_that_breaks_a_plain_request) {
  const properties::History plain{preset("tiny-full"),
                                  {Create{kA}, Resume{kA}, Resize{kA, 6}, step(kA, run(0, 5)),
                                   Commit{kA, 4}, step(kA, run(5, 1)), Suspend{kA}, Close{kA}}};
  const auto device = kernels::open_device(kernels::Backend::kCpu);
  for (const Fault& fault : properties::faults()) {
    EXPECT_EQ(verdict_of(check_history(plain, fault.implementation, *device).failure), "ok")
        << fault.name;
  }
}

TEST(Tables, are_checked_after_an_operation_that_forgets_all_its_updates) {
  const properties::History history{preset("tiny-full"),
                                    {Create{kA}, Resume{kA}, Resize{kA, 1}, Close{kA}}};
  const auto device = kernels::open_device(kernels::Backend::kCpu);
  const Fault& fault = *properties::find_fault("row-not-cleared");
  EXPECT_THAT(verdict_of(check_history(history, fault.implementation, *device).failure),
              testing::StartsWith("INDEX-1: a free row"));
}

TEST(FaultList, has_38_reported_bugs_each_with_its_thread_and_a_row_in_the_manual) {
  const std::string manual = contents("docs/faults.md");
  const json listed = json_of({"faults"}).at("faults");
  std::set<std::string> names;
  int64_t reported = 0;
  for (const json& fault : listed) {
    const std::string name = fault.at("name");
    EXPECT_TRUE(names.insert(name).second) << name;
    EXPECT_EQ(fault.at("runtime"), properties::find_fault(name) != nullptr) << name;
    EXPECT_THAT(manual, HasSubstr("| `" + name + "` | " + fault.at("mistake").get<std::string>()));
    if (fault.at("kind") == "made up") continue;
    ++reported;
    EXPECT_THAT(fault.at("source").get<std::string>(), testing::MatchesRegex(".+/.+#[0-9]+"));
  }
  EXPECT_EQ(reported, 38);
}

TEST(Measure, gives_the_check_the_median_time_and_the_shrunk_length) {
  const json fault = json_of({"faults", "ssm-release-check", "--measure"}).at("faults").at(0);
  EXPECT_EQ(fault.at("caught"), true);
  EXPECT_EQ(fault.at("invariants"), json::array({"INDEX-3"}));
  EXPECT_EQ(fault.at("median_operations"), 3);
  std::vector<double> seconds;
  for (const json& trial : fault.at("trials")) seconds.push_back(trial.at("seconds"));
  std::ranges::sort(seconds);
  ASSERT_EQ(seconds.size(), 5);
  EXPECT_EQ(fault.at("median_seconds"), seconds[2]);

  const Output output = kvproof({"faults", "state-hit-in-same-step", "--measure"});
  EXPECT_EQ(output.status, 0);
  EXPECT_THAT(output.results, testing::ContainsRegex("same-step +analogue .* MGR-5\nok  1 of 1"));
}

TEST(Measure, fails_if_a_fault_is_not_found_in_time) {
  const Output output = kvproof({"faults", "eager-prune", "--measure", "--time", "1ns"});
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(output.results, HasSubstr("MISSED with seeds 1, 2, 3, 4, 5\nFAILED  0 of 1"));
}

TEST(Measure, refuses_an_unknown_fault) {
  const Output output = kvproof({"faults", "eager", "--measure"});
  EXPECT_EQ(output.status, 2);
  EXPECT_THAT(output.notes, HasSubstr("\"eager\" is no fault"));
}

}  // namespace
}  // namespace kvproof::tests
