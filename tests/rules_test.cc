// The rules of docs/rules.md, with values worked out by hand. The checker holds the model and the
// manager to each other, so one expectation tests both.
#include "properties/histories/presets.h"
#include "tests/rules_fixture.h"

namespace kvproof::tests {
namespace {

TEST_F(Rules, hit_is_whole_blocks_within_the_limit) {
  start(preset("tiny-full"));
  cache(run(0, 11));
  EXPECT_EQ(hit(run(0, 11)), 8);
  EXPECT_EQ(hit(run(0, 7)), 4);
  EXPECT_EQ(hit({0, 1, 2, 3, 4, 5, 6, 99}), 4);
  EXPECT_EQ(hit(run(4, 4)), 0);
  EXPECT_EQ(apply(Probe{run(0, 11), {}, 7}).hit_tokens, 4);
}

TEST_F(Rules, salt_is_not_an_adapter_and_zero_is_not_absent) {
  start(preset("tiny-full"));
  cache(run(0, 4), {.match = {.scope = {.salt = 0}}});
  EXPECT_EQ(hit(run(0, 4), {.salt = 0}), 4);
  EXPECT_EQ(hit(run(0, 4), {.adapter = 0}), 0);
  EXPECT_EQ(hit(run(0, 4)), 0);
}

TEST_F(Rules, hybrid_hit_needs_a_snapshot_at_exactly_that_length) {
  start(preset("hybrid"));
  cache(run(0, 8));
  EXPECT_EQ(hit(run(0, 9)), 8);
  EXPECT_EQ(hit(run(0, 7)), 0);
}

TEST_F(Rules, snapshot_is_taken_only_where_the_history_ends) {
  start(preset("tiny-ssm"));
  compute(kA, run(0, 5));
  must({Commit{kA, 4}});
  EXPECT_TRUE(view().tree.empty());
}

TEST_F(Rules, lack_of_room_for_a_snapshot_is_no_refusal) {
  Config config = preset("tiny-ssm");
  config.pools[0].num_blocks = 1;
  start(config);
  cache(run(0, 4));
  EXPECT_EQ(hit(run(0, 4)), 0);
}

TEST_F(Rules, eviction_takes_the_oldest_request_from_its_end) {
  start(preset("tiny-full"));
  cache(run(0, 12));
  cache(run(100, 12));
  take_and_free(4);
  EXPECT_EQ(hit(run(0, 12)), 4);
  EXPECT_EQ(hit(run(100, 12)), 12);
}

TEST_F(Rules, eviction_takes_the_lowest_priority_first) {
  start(preset("tiny-full"));
  cache(run(0, 12));
  cache(run(100, 12), {.priority = 0});
  take_and_free(4);
  EXPECT_EQ(hit(run(0, 12)), 12);
  EXPECT_EQ(hit(run(100, 12)), 4);
}

TEST_F(Rules, losing_a_full_block_drops_its_subtree) {
  start(preset("tiny-full"));
  cache(run(0, 4), {.priority = 0});
  cache(run(0, 12));
  take_and_free(6);
  EXPECT_TRUE(view().tree.empty());
  EXPECT_EQ(view().pools[0].free_blocks, 8);
}

TEST_F(Rules, second_commit_of_a_prefix_is_rebased_onto_the_first) {
  start(preset("tiny-full"));
  compute(kA, run(0, 4));
  compute(kB, run(0, 4));
  must({Commit{kA, 4}, Commit{kB, 4}});
  EXPECT_EQ(view().requests.at(kA).blocks, view().requests.at(kB).blocks);
  EXPECT_EQ(view().pools[0].free_blocks, 7);
}

TEST_F(Rules, window_keeps_sinks_and_holds_stale_blocks_until_they_are_committed) {
  start(preset("tiny-window"));  // One sink token, and a window of 6.
  compute(kA, run(0, 17));
  EXPECT_THAT(ordinals(kA, true), ElementsAre(0, 3, 4));
  EXPECT_THAT(ordinals(kA, false), ElementsAre(1, 2));
  must({Commit{kA, 8}});
  EXPECT_THAT(ordinals(kA, false), ElementsAre(2));
  must({Commit{kA, 8, true}});
  EXPECT_THAT(ordinals(kA, false), ElementsAre());
}

TEST_F(Rules, window_hit_needs_no_stale_block) {
  start(preset("tiny-window"));
  cache(run(0, 16));
  take_and_free(5);  // Evicts ordinal 1, which the commit released first.
  EXPECT_EQ(hit(run(0, 16)), 16);
  EXPECT_EQ(hit(run(0, 15)), 4);
}

TEST_F(Rules, suspended_request_holds_its_blocks_and_its_state) {
  start(preset("hybrid"));
  compute(kA, run(0, 3));
  EXPECT_THAT(ordinals(kA, true), ElementsAre(0, 0, kBadBlockOrdinal.value));
  must({Suspend{kA}});
  EXPECT_THAT(ordinals(kA, false), ElementsAre(0, 0, kBadBlockOrdinal.value));
  must({Resume{kA}, step(kA, {})});
}

TEST_F(Rules, refusal_evicts_nothing) {
  start(preset("tiny-full"));
  cache(run(0, 8));
  compute(kA, run(100, 8));
  must({Create{kB}, Resume{kB}});
  EXPECT_EQ(apply(Resize{kB, 25}).outcome, Outcome::kOutOfMemory);
  EXPECT_EQ(hit(run(0, 8)), 8);
}

TEST_F(Rules, only_settled_tokens_are_committed) {
  start(preset("tiny-full"));
  must({Create{kA}, Resume{kA}, Resize{kA, 8}});
  EXPECT_EQ(apply(Commit{kA, 4}).detail, "above the history");
  must({Step{{{kA, run(0, 4)}}, false}});
  EXPECT_EQ(apply(Commit{kA, 4}).detail, "above the history");
  must({Settle{}, Commit{kA, 4}});
  EXPECT_EQ(hit(run(0, 4)), 4);
}

TEST_F(Rules, ring_of_one_less_than_an_entry_serves_chunks_that_start_anywhere) {
  Config config = preset("tiny-ring");
  config.groups[0].page_tokens = config.groups[0].entry_tokens = 4;
  properties::set_dense_strides(config);
  start(config);
  must({Create{kA}, Resume{kA}, Resize{kA, 21}});
  int32_t first = 0;
  for (const int32_t count : {3, 6, 1, 1, 1, 7, 2}) {
    must({step(kA, run(std::exchange(first, first + count), count))});
  }
  config.groups[1].ring_tokens = 2;
  EXPECT_THAT(std::string(validate(config).message()), HasSubstr("must be at least 3"));
}

}  // namespace
}  // namespace kvproof::tests
