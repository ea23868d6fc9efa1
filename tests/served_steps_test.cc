// Users' cases come from the model. Our manager, which shares no code with it, is the witness.
#include "properties/histories/served_steps.h"

#include "kvproof/manager.h"
#include "properties/histories/generator.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using contracts::served_steps;
using contracts::ServedRow;

TEST(ServedSteps, have_the_rows_and_gaps_that_our_manager_gives) {
  int64_t rows = 0;
  for (uint64_t index = 0; index < 40; ++index) {
    const properties::History history = properties::generate_history(5, index, {});
    const std::vector<contracts::ServedStep> steps = served_steps(history);
    const std::unique_ptr<Subject> manager = make_manager(history.config);
    auto served = steps.begin();
    for (const Operation& operation : history.operations) {
      const bool is_step = std::holds_alternative<Step>(operation);
      const CacheView before = is_step ? manager->view() : CacheView{};
      if (!manager->apply(operation).ok() || !is_step) continue;
      ASSERT_NE(served, steps.end());
      ASSERT_EQ(served->rows.size(), manager->commands().batch.size());
      auto batch = manager->commands().batch.begin();
      for (const ServedRow& row : served++->rows) {
        BatchRow expected = *batch++;
        if (expected.table_row != kPaddingRow) expected.table_row = row.batch.table_row;
        ASSERT_TRUE(row.batch == expected) << "history " << index;
        for (int32_t group = 0; group < std::ssize(row.blocks); ++group, ++rows) {
          const auto is_gap = [](BlockId block) { return block == kNoBlock; };
          const model::BlockList own =
              model::locked_blocks(history.config, group, before.requests.at(row.request));
          ASSERT_TRUE(std::ranges::equal(row.blocks[group], own, {}, is_gap, is_gap));
        }
      }
    }
    EXPECT_EQ(served, steps.end());
  }
  EXPECT_GT(rows, 500);
}

TEST(ServedSteps, keep_a_table_row_for_as_long_as_its_request_lives) {
  const RequestId late{2};
  const RequestId next{3};
  Config config = preset("tiny-full");
  config.max_requests = 3;
  const Step in_flight{{{kA, run(0, 1)}}, false};
  const auto steps = served_steps(
      {config,
       {Create{kA}, Resume{kA}, Resize{kA, 4}, Fork{kA, kB}, in_flight, Close{kA}, Fork{kB, late},
        Settle{}, Fork{kB, next}, Resize{kB, 1}, Resize{late, 1}, Resize{next, 1},
        Step{{{kB, run(0, 1)}, {late, run(0, 1)}, {next, run(0, 1)}}}}});
  std::vector<int32_t> table_rows;
  for (const ServedRow& row : steps.at(1).rows) table_rows.push_back(row.batch.table_row);
  EXPECT_THAT(table_rows, ElementsAre(1, 2, 0));
}

TEST(ServedSteps, leave_rejected_drafts_out_of_a_prefix) {
  Config config = preset("tiny-full");
  config.draft_tokens = 2;
  const auto steps = served_steps({config,
                                   {Create{kA}, Resume{kA}, Resize{kA, 4},
                                    Step{{{kA, {1, 2, 3}, 2}}}, Accept{kA, 1}, step(kA, {9})}});
  EXPECT_THAT(steps.at(1).rows.at(0).prefix.tokens.flatten(), ElementsAre(1, 2, 9));
}

}  // namespace
}  // namespace kvproof::tests
