#include "properties/campaign.h"

#include "properties/faults/faults.h"
#include "properties/generator.h"
#include "properties/presets.h"
#include "properties/shrinker.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using properties::Campaign;
using properties::Findings;
using properties::History;

constexpr int64_t kFoundingFaults = 6;  // They come first.

std::string verdict_of(const Findings& findings) {
  return findings.counterexample ? tests::verdict_of(findings.counterexample->failure) : "ok";
}

class RandomHistories : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    campaign.backend = GetParam().backend;
    // A campaign takes turns at both lane counts, so the two cpu targets just differ in seed.
    campaign.seed = GetParam().lanes;
  }

  Campaign campaign{.jobs = 2};
};

TEST_P(RandomHistories, hold_and_reach_every_situation) {
  campaign.histories = 1500;
  const Findings findings = run_campaign(campaign);
  EXPECT_EQ(verdict_of(findings), "ok");
  EXPECT_EQ(findings.histories, 1500);
  for (size_t at = 0; at < properties::situations().size(); ++at) {
    EXPECT_GT(findings.reached.counts[at], 0) << properties::situations()[at];
  }
}

TEST_P(RandomHistories, hold_for_every_preset) {
  for (const std::string& name : properties::preset_names()) {
    campaign.layout = preset(name);
    campaign.histories = campaign.layout->block_tokens > 100 ? 6 : 40;
    const Findings findings = run_campaign(campaign);
    EXPECT_EQ(verdict_of(findings), "ok") << name;
    EXPECT_GT(findings.operations, 50) << name;
  }
}

TEST_P(RandomHistories, find_each_fault_and_shrink_it) {
  campaign.histories = 5000;
  campaign.shrink_time = properties::Seconds(3600);
  for (const properties::Fault& fault : properties::faults()) {
    if (fault.is_race && GetParam().backend != kernels::Backend::kCpu) continue;
    campaign.implementation = fault.implementation;
    const bool is_founding = &fault - properties::faults().data() < kFoundingFaults;
    for (uint64_t seed = 0; seed < (is_founding ? 5U : 2U); ++seed) {
      campaign.seed = seed + GetParam().lanes;
      SCOPED_TRACE(testing::Message() << fault.name << ", seed " << campaign.seed);
      const auto found = run_campaign(campaign).counterexample;
      ASSERT_TRUE(found);
      EXPECT_THAT(fault.caught_by, testing::Contains(found->failure.invariant->id));
      // A round trip through the host takes three requests, and so 14 operations.
      EXPECT_LE(found->history.operations.size(), is_founding ? 12 : 16);
      const auto replayed = [&](const properties::Implementation& implementation) {
        return tests::verdict_of(check_history(found->history, implementation, device()).failure);
      };
      EXPECT_EQ(replayed(fault.implementation), tests::verdict_of(found->failure));
      EXPECT_EQ(replayed(properties::shipped_implementation()), "ok");
    }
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
  Campaign campaign{.seed = 3,
                    .implementation = properties::find_fault("eager-prune")->implementation,
                    .histories = 5000,
                    .shrink_time = properties::Seconds(3600)};
  const History alone = run_campaign(campaign).counterexample.value().history;
  campaign.jobs = 5;
  EXPECT_TRUE(run_campaign(campaign).counterexample.value().history == alone);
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

}  // namespace
}  // namespace kvproof::tests
