#include <set>

#include "properties/cache/domain.h"
#include "properties/faults/faults.h"
#include "properties/histories/generator.h"
#include "properties/histories/presets.h"
#include "properties/histories/shrinker.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using properties::History;
using properties::Hunt;

std::string outcome_of(const Hunt& findings) {
  return findings.counterexample ? verdict_of(findings.counterexample->failure) : "ok";
}

class RandomHistories : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    subject.backend = GetParam().backend;
    // A search takes turns at both lane counts, so the two cpu targets just differ in seed.
    plan.seed = GetParam().lanes;
  }

  properties::CacheSubject subject;
  search::Plan plan;
};

TEST_P(RandomHistories, hold_and_reach_every_situation) {
  plan.histories = 1500;
  const Hunt findings = hunt(subject, plan, 2);
  EXPECT_EQ(outcome_of(findings), "ok");
  EXPECT_EQ(findings.report.histories, 1500);
  for (const std::string& situation : properties::situations())
    EXPECT_GT(findings.report.reached.at(situation), 0) << situation;
}

TEST_P(RandomHistories, hold_for_every_preset) {
  for (const std::string& name : properties::preset_names()) {
    subject.layout = preset(name);
    plan.histories = subject.layout->block_tokens > 100 ? 6 : 40;
    const Hunt findings = hunt(subject, plan, 2);
    EXPECT_EQ(outcome_of(findings), "ok") << name;
    EXPECT_GT(findings.report.operations, 50) << name;
  }
}

KVPROOF_TEST_ON_EVERY_BACKEND(RandomHistories);

TEST(Generator, makes_valid_configs_and_repeats_itself) {
  for (uint64_t index = 0; index < 300; ++index) {
    const History history = properties::generate_history(5, index, {});
    ASSERT_EQ(validate(history.config).message(), "");
    ASSERT_TRUE(history == properties::generate_history(5, index, {}));
    ASSERT_FALSE(history == properties::generate_history(6, index, {}));
  }
}

TEST(Campaign, finds_the_same_counterexample_with_any_number_of_jobs) {
  const properties::CacheSubject subject{properties::find_fault("eager-prune")->implementation};
  const search::Plan plan{.seed = 3, .histories = 5000, .shrink_time = search::Seconds(3600)};
  const History alone = hunt(subject, plan).counterexample.value().history;
  EXPECT_TRUE(hunt(subject, plan, 5).counterexample.value().history == alone);
}

TEST(Shrinker, reduces_operations_numbers_and_geometry) {
  const auto resizes_past_6 = [](const History& history) -> std::optional<int64_t> {
    const auto found = std::ranges::find_if(history.operations, [](const Operation& operation) {
      const auto* resize = std::get_if<Resize>(&operation);
      return resize != nullptr && resize->capacity_tokens > 6;
    });
    if (found == history.operations.end()) return {};
    return found - history.operations.begin() + 1;
  };
  const History start{preset("hybrid"),
                      {Create{kA}, Create{kB}, Resume{kB}, Resize{kB, 23}, Close{kA}}};
  const History shrunk = properties::shrink(start, resizes_past_6, [] { return true; });
  EXPECT_TRUE((shrunk.operations == std::vector<Operation>{Resize{kA, 7}}));
  EXPECT_EQ(shrunk.config.group_count(), 1);
  EXPECT_EQ(shrunk.config.pools[0].num_blocks, 1);
}

// With a cubic shrinker, twice the length would take eight times the runs.
TEST(Shrinker, needs_few_more_runs_for_a_much_longer_history) {
  const auto runs_for = [](int32_t requests) {
    History start{preset("tiny-full")};
    for (RequestId id{0}; id.value < requests; ++id.value) {
      const int32_t capacity = id.value == requests / 3 ? 23 : id.value == requests - 1 ? 19 : 4;
      start.operations.insert(start.operations.end(),
                              {Create{id}, Resume{id}, Resize{id, capacity}, Close{id}});
    }
    int64_t runs = 0;
    const auto has_both = [&](const History& history) -> std::optional<int64_t> {
      ++runs;
      std::set<int32_t> capacities;
      for (const Operation& operation : history.operations) {
        if (const auto* resize = std::get_if<Resize>(&operation))
          capacities.insert(resize->capacity_tokens);
      }
      if (!capacities.contains(23) || !capacities.contains(19)) return {};
      return std::ssize(history.operations);
    };
    EXPECT_EQ(properties::shrink(start, has_both, [] { return true; }).operations.size(), 2);
    return runs;
  };
  EXPECT_LT(runs_for(4096), 2 * runs_for(256));
}

}  // namespace
}  // namespace kvproof::tests
