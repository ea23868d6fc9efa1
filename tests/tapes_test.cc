// Many histories in one launch, judged on the device. On the cpu a tape is played piece by piece.
#include "kernels/top_k.h"
#include "properties/cache/domain.h"
#include "properties/cache/tapes/taped_checks.h"
#include "properties/faults/faults.h"
#include "properties/histories/generator.h"
#include "properties/histories/history_file.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using properties::Deck;
using properties::History;

class Tapes : public OnDevice {
 protected:
  static History stored_for(const std::string& fault) {
    return properties::read_history_text(contents("tests/histories/faults/" + fault + ".jsonl"));
  }

  const properties::Implementation shipped_ = properties::shipped_implementation();
};

TEST_P(Tapes, show_every_fault_that_the_host_does_not_and_races_too) {
  Deck deck(device());
  std::set<std::string> rules;
  for (const properties::Fault& fault : properties::faults()) {
    if (fault.needs_cpu) continue;
    SCOPED_TRACE(fault.name);
    const History history = stored_for(fault.name);
    EXPECT_EQ(verdict_of(check_on_tape(history, shipped_, deck)), "ok");
    if (!put_on_tape(history, fault.implementation, deck)) continue;
    deck.drop_tape();
    const auto failure = check_on_tape(history, fault.implementation, deck);
    ASSERT_TRUE(failure);
    EXPECT_THAT(fault.caught_by, testing::Contains(failure->rule));
    rules.insert(failure->rule);
  }
  EXPECT_THAT(rules, testing::IsSupersetOf(
                         {"INDEX-1", "SLOT-1", "SLOT-2", "DATA-1", "DATA-2", "DATA-3", "MEM-3"}));
}

TEST_P(Tapes, compare_the_slots_of_a_top_k_selection) {
  struct SpoilsFirstSlot final : properties::Launcher {
    void top_k_to_slots(const properties::RunnerContext& context,
                        const kernels::TopKToSlots<int64_t>& kernel) const override {
      Launcher::top_k_to_slots(context, kernel);
      context.device.fill(kernel.slots.data, 1, sizeof(Slot));
    }
  };
  properties::Implementation spoiled = shipped_;
  spoiled.launcher = std::make_shared<SpoilsFirstSlot>();
  const History history{preset("everything"),
                        {Create{kA}, Resume{kA}, Resize{kA, 5}, step(kA, run(0, 5))}};
  Deck deck(device());
  EXPECT_THAT(verdict_of(check_on_tape(history, spoiled, deck)),
              HasSubstr("query at position 4, column 0"));
}

TEST_P(Tapes, set_the_alarm_of_the_wrong_history_and_of_no_other) {
  Deck deck(device());
  const History history = stored_for("row-not-cleared");
  const auto& faulty = properties::find_fault("row-not-cleared")->implementation;
  for (const auto* implementation : {&shipped_, &faulty, &shipped_})
    ASSERT_TRUE(put_on_tape(history, *implementation, deck));
  EXPECT_THAT(deck.play_and_eject(), ElementsAre(false, true, false));
  for (int32_t tape = 0; tape < 2; ++tape) ASSERT_TRUE(put_on_tape(history, shipped_, deck));
  EXPECT_THAT(deck.play_and_eject(), ElementsAre(false, false));
}

TEST_P(Tapes, are_not_made_of_a_history_that_is_too_large) {
  Deck deck(device());
  History history{preset("tiny-full"), {Create{kA}}};
  history.config.pools[0].num_blocks = 1 << 20;
  EXPECT_FALSE(put_on_tape(history, shipped_, deck));
  EXPECT_THAT(deck.play_and_eject(), testing::IsEmpty());
}

TEST_P(Tapes, cover_what_single_runs_do_and_say_how_many_they_were) {
  const search::Plan plan{.seed = 3, .histories = 120};
  const search::Report alone = properties::hunt({}, plan).report;
  const search::Report taped =
      properties::hunt({.backend = GetParam().backend, .plays_tapes = true}, plan, 3).report;
  EXPECT_THAT(taped.findings, testing::IsEmpty());
  EXPECT_EQ(taped.operations, alone.operations);
  EXPECT_EQ(taped.reached, alone.reached);
  EXPECT_EQ(taped.sizes, alone.sizes);
  EXPECT_THAT(taped.remarks,
              ElementsAre(testing::ContainsRegex("^1[01][0-9] histories ran on tapes")));
}

TEST_P(Tapes, find_the_same_first_failure_of_a_race_as_single_runs) {
  const auto race = std::ranges::find(properties::faults(), true, &properties::Fault::is_race);
  const search::Plan plan{.seed = 1, .histories = 2000, .shrink_time = search::Seconds(0)};
  const auto alone = properties::hunt({race->implementation}, plan).report;
  const auto taped = properties::hunt({.implementation = race->implementation,
                                       .backend = GetParam().backend,
                                       .plays_tapes = true},
                                      plan, 2)
                         .report;
  ASSERT_EQ(taped.findings.size(), 1);
  EXPECT_THAT(race->caught_by, testing::Contains(taped.findings[0].failure.rule));
  // Real streams may show it sooner.
  EXPECT_LE(taped.histories, alone.histories);
}

INSTANTIATE_TEST_SUITE_P(On, Tapes,
                         testing::Values(Target{"cpu32", kernels::Backend::kCpu},
                                         Target{"cuda", kernels::Backend::kCuda},
                                         Target{"hip", kernels::Backend::kHip}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace kvproof::tests
