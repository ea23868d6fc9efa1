// The rules of docs/features.md, with values worked out by hand. Each step also reads back all that
// it would attend to, so a last step shows that the data is right.
#include "model/addresses.h"
#include "properties/histories/presets.h"
#include "tests/rules_fixture.h"

namespace kvproof::tests {
namespace {

constexpr RequestId kC{2};

Step drafting(RequestId id, const Tokens& tokens, int32_t drafts) {
  return {{{id, tokens, drafts}}};
}
Step schedule(RequestId id, const Tokens& tokens, int32_t drafts = 0) {
  return {{{id, tokens, drafts}}, false};
}

Config with(const std::string& name, const std::function<void(Config&)>& change) {
  Config config = preset(name);
  change(config);
  properties::set_dense_strides(config);
  return config;
}

Config with_partial_reuse(const std::string& name) {
  return with(name, [](Config& config) { config.partial_reuse = true; });
}

Config with_host(const std::string& name, int32_t device_blocks, int32_t host_blocks) {
  return with(name, [&](Config& config) {
    config.pools[0].num_blocks = device_blocks;
    config.pools[0].host_blocks = host_blocks;
  });
}

using Drafts = Rules;

// vllm-project/vllm#47728
TEST_F(Drafts, window_moves_only_with_accepted_tokens) {
  for (const int32_t accepted : {0, 1, 2}) {
    start(with("tiny-window", [](Config& config) {
      config.draft_tokens = 2;
      config.groups[0].window_tokens = 4;
      config.groups[0].sink_tokens = 0;
    }));
    compute(kA, run(0, 5));
    must({StopCommitting{kA}, Resize{kA, 12}, drafting(kA, run(5, 3), 2)});
    EXPECT_THAT(ordinals(kA, true), ElementsAre(0, 1, 2));
    must({Accept{kA, accepted}, step(kA, {})});
    EXPECT_EQ(view().requests.at(kA).history_tokens, 6 + accepted);
    EXPECT_EQ(ordinals(kA, true).front(), accepted == 0 ? 0 : 1);
    must({step(kA, {77})});
  }
}

// local-inference-lab/vllm#622, with the smallest ring that is safe.
TEST_F(Drafts, entry_is_made_of_accepted_tokens_alone) {
  for (const int32_t accepted : {0, 1, 2, 3}) {
    start(with("tiny-ring", [](Config& config) {
      config.draft_tokens = 3;
      config.groups[0].page_tokens = config.groups[0].entry_tokens = 4;
      config.groups[1].ring_tokens = 6;
    }));
    compute(kA, run(0, 2));
    must({Resize{kA, 12}, drafting(kA, {2, 50, 51, 52}, 3), Accept{kA, accepted},
          step(kA, run(70, 5))});
  }
}

TEST_F(Drafts, state_after_the_last_accepted_one_becomes_the_live_one) {
  start(with("tiny-ssm", [](Config& config) { config.draft_tokens = 2; }));
  must({Create{kA}, Resume{kA}, Resize{kA, 8}, drafting(kA, run(0, 5), 2)});
  const std::vector<BlockId> before = blocks(kA);
  ASSERT_EQ(before.size(), 3);
  must({Accept{kA, 1}});
  EXPECT_THAT(blocks(kA), ElementsAre(before[1], before[0], before[2]));
  must({Commit{kA, 4}, step(kA, {9})});
  EXPECT_EQ(hit(run(0, 5)), 4);
}

TEST_F(Drafts, must_be_accepted_before_the_request_goes_on) {
  start(with("tiny-full", [](Config& config) { config.draft_tokens = 2; }));
  must({Create{kA}, Resume{kA}, Resize{kA, 8}});
  EXPECT_EQ(apply(drafting(kA, run(0, 2), 2)).detail, "too many drafts");
  EXPECT_EQ(apply(drafting(kA, run(0, 4), 3)).detail, "too many drafts");
  must({schedule(kA, run(0, 3), 2)});
  EXPECT_EQ(apply(Accept{kA, 0}).detail, "no drafts have settled");
  must({Settle{}});
  EXPECT_EQ(apply(step(kA, {9})).detail, "its drafts await accept");
  EXPECT_EQ(apply(Fork{kA, kB}).detail, "its drafts await accept");
  EXPECT_EQ(apply(Resize{kA, 2}).detail, "below the history");
  EXPECT_EQ(apply(Accept{kA, 3}).detail, "not that many drafts");
}

using PartialReuse = Rules;

TEST_F(PartialReuse, block_serves_every_prefix_that_it_covers) {
  start(with_partial_reuse("tiny-full"));
  cache(run(0, 7));
  EXPECT_EQ(hit(run(0, 9)), 7);
  EXPECT_EQ(hit({0, 1, 2, 3, 4, 99}), 5);
  EXPECT_EQ(hit({0, 1, 99}), 2);
  EXPECT_EQ(apply(Probe{run(0, 9), {}, 6}).hit_tokens, 6);
}

// Avarok-Cybersecurity/atlas#1193
TEST_F(PartialReuse, two_requests_append_to_copies_of_their_own) {
  start(with_partial_reuse("tiny-full"));
  compute(kA, run(0, 6));
  must({Commit{kA, 6}, Create{kB, {run(0, 6)}}, Resume{kB}, Resize{kA, 8}, Resize{kB, 8}});
  EXPECT_EQ(blocks(kA)[0], blocks(kB)[0]);
  EXPECT_NE(blocks(kA)[1], blocks(kB)[1]);
  must({Step{{{kA, {50}}, {kB, {60}}}}, Step{{{kA, {51}}, {kB, {61}}}}});
}

TEST_F(PartialReuse, longer_block_takes_the_place_of_one_that_it_covers) {
  start(with_partial_reuse("tiny-full"));
  cache(run(0, 2));
  must({Create{kB, {run(0, 2)}}});
  cache(run(0, 3));
  cache(run(0, 1));
  ASSERT_EQ(view().tree.size(), 1);
  EXPECT_EQ(view().tree.begin()->first.tokens, run(0, 3));
  EXPECT_EQ(view().pools[0].free_blocks, 6);  // The displaced one lives while it is held.
  must({Resume{kB}, Resize{kB, 3}, step(kB, {9}), Close{kB}});
  EXPECT_EQ(view().pools[0].free_blocks, 7);
}

TEST_F(PartialReuse, snapshot_inside_a_block_serves_only_its_own_length) {
  start(with_partial_reuse("hybrid"));
  compute(kA, run(0, 2));
  must({Commit{kA, 2}, Resize{kA, 4}, step(kA, run(2, 2)), Commit{kA, 4}, Close{kA}});
  EXPECT_THAT(view().tree.at({run(0, 2)}), ElementsAre(kNoBlock, kNoBlock, testing::Ne(kNoBlock)));
  EXPECT_EQ(hit(run(0, 3)), 2);
  EXPECT_EQ(hit(run(0, 1)), 0);
  must({Create{kB, {run(0, 3)}}, Resume{kB}, Resize{kB, 5}, step(kB, run(70, 3))});
}

TEST_F(PartialReuse, hit_ends_between_entries) {
  start(with_partial_reuse("tiny-ring"));
  cache(run(0, 8));
  EXPECT_EQ(hit(run(0, 7)), 6);
}

using Forks = Rules;

TEST_F(Forks, share_whole_blocks_and_copy_the_rest) {
  start(preset("everything"));
  compute(kA, run(0, 11));
  must({Fork{kA, kB}});
  EXPECT_EQ(blocks(kA)[0], blocks(kB)[0]);
  EXPECT_NE(blocks(kA)[1], blocks(kB)[1]);
  // The open block of three paged groups, the ring and the state.
  EXPECT_EQ(commands().copies.size(), 5);
  must({Resize{kA, 12}, Resize{kB, 12}, Step{{{kA, {50}}, {kB, {60}}}}, Close{kA}, Commit{kB, 12}});
  EXPECT_EQ(hit({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 60}), 12);
}

TEST_F(Forks, are_refused_whole_without_room) {
  start(with("hybrid", [](Config& config) { config.pools[0].num_blocks = 5; }));
  compute(kA, run(0, 3));
  EXPECT_EQ(apply(Fork{kA, kB}).outcome, Outcome::kOutOfMemory);
  EXPECT_EQ(apply(Fork{kA, kA}).detail, "the request exists");
}

using Items = Rules;

// LMCache/LMCache#3301
TEST_F(Items, differ_by_any_byte_of_their_digest) {
  const auto prompt = [](const ItemDigest& digest) {
    Tokens tokens = run(0, 5);
    tokens.append(5, digest);
    tokens.append(TokenRun{6, 2});
    return tokens;
  };
  start(preset("tiny-full"));
  cache(prompt({}));
  EXPECT_EQ(hit(prompt({})), 8);
  EXPECT_EQ(hit(run(0, 8)), 4);
  for (size_t byte = 0; byte < ItemDigest().size(); ++byte) {
    ItemDigest other{};
    other[byte] = 1;
    EXPECT_EQ(hit(prompt(other)), 4) << byte;
  }
}

using HostTier = Rules;

TEST_F(HostTier, keeps_evicted_blocks_for_a_later_hit) {
  start(with_host("tiny-full", 2, 2));
  cache(run(0, 8));
  take_and_free(2);
  EXPECT_EQ(view().host_pools[0].free_blocks, 0);
  must({Create{kB, {run(0, 8)}}, Resume{kB}});
  EXPECT_EQ(commands().onboards.size(), 2);
  must({Close{kB}, Create{kB, {run(0, 4)}}, Resume{kB}, Resize{kB, 5}, step(kB, {9})});
}

TEST_F(HostTier, when_full_loses_the_lower_priority_or_else_the_older) {
  for (const int32_t priority : {0, kDefaultPriority}) {
    start(with_host("tiny-full", 1, 1));
    cache(run(0, 4));
    cache(run(100, 4), {.priority = priority});
    take_and_free(1);
    EXPECT_EQ(hit(run(0, 4)), priority == 0 ? 4 : 0);
    EXPECT_EQ(hit(run(100, 4)), priority == 0 ? 0 : 4);
  }
}

TEST_F(HostTier, suspended_request_survives_the_round_trip_with_its_ring_state_and_drafts) {
  start(with_host("everything", 8, 16));
  must({Create{kA}, Resume{kA}, Resize{kA, 16}, drafting(kA, run(0, 12), 2), Suspend{kA}});
  compute(kB, run(100, 16));
  EXPECT_EQ(view().host_pools[0].free_blocks, 8);
  EXPECT_EQ(apply(Resume{kA}).outcome, Outcome::kOutOfMemory);
  must({Suspend{kB}, Resume{kA}, Accept{kA, 1}, step(kA, run(70, 3))});
}

TEST_F(HostTier, request_suspended_longest_gives_way_first_and_a_prefetch_renews_it) {
  for (const bool prefetches : {false, true}) {
    start(with_host("tiny-full", 2, 1));
    compute(kA, run(0, 4));
    compute(kB, run(100, 4));
    must({Suspend{kA}, Suspend{kB}});
    if (prefetches) must({Prefetch{kA}});
    compute(kC, run(200, 4));
    EXPECT_EQ(blocks(prefetches ? kB : kA)[0], BlockId{2});
    EXPECT_EQ(apply(Resize{kC, 8}).outcome, Outcome::kOutOfMemory);  // Held blocks are never lost.
  }
}

TEST_F(HostTier, commit_puts_its_own_block_in_the_place_of_one_on_the_host) {
  start(with_host("tiny-full", 1, 1));
  cache(run(0, 4));
  must({Create{kB, {run(0, 4)}}});
  compute(kA, run(0, 4));
  must({Commit{kA, 4}});
  EXPECT_FALSE(commands().has_device_work());
  EXPECT_EQ(blocks(kB), blocks(kA));
  EXPECT_EQ(view().host_pools[0].free_blocks, 1);
}

TEST_F(HostTier, block_that_a_commit_replaces_may_go_straight_back) {
  Config config = with_host("tiny-window", 3, 1);
  config.groups[0].sink_tokens = 0;
  config.partial_reuse = true;
  start(config);
  cache(run(0, 4));
  compute(kA, run(0, 9));
  must({Commit{kA, 9}});
  EXPECT_EQ(commands().offloads.size(), 1);
  must({Close{kA}, Create{kB, {run(0, 4)}}, Resume{kB}, Resize{kB, 5}, step(kB, {9})});
}

using Overlap = Rules;

TEST_F(Overlap, step_goes_on_where_the_one_in_flight_ends) {
  start(preset("hybrid"));
  must({Create{kA}, Resume{kA}, Resize{kA, 4}, schedule(kA, run(0, 4)), Resize{kA, 8},
        schedule(kA, run(4, 4))});
  EXPECT_EQ(commands().batch[0].first_position, Position{4});
  EXPECT_EQ(apply(step(kA, {})).detail, "an earlier step has not settled");
  must({Settle{}, Commit{kA, 4}});
  EXPECT_EQ(hit(run(0, 8)), 0);  // The state was past 4 already, so there is no snapshot.
  must({Settle{}, Commit{kA, 8}});
  EXPECT_EQ(hit(run(0, 8)), 8);
}

TEST_F(Overlap, preemption_and_abort_wait_for_the_last_step) {
  start(preset("tiny-full"));
  must({Create{kA}, Resume{kA}, Resize{kA, 8}, schedule(kA, {0}), schedule(kA, {1}), Suspend{kA},
        Settle{}});
  EXPECT_TRUE(view().requests.at(kA).active);
  EXPECT_EQ(apply(schedule(kA, {2})).detail, "the request is leaving");
  must({Settle{}});
  EXPECT_FALSE(view().requests.at(kA).active);
  must({Resume{kA}, schedule(kA, {2}), Suspend{kA}, Close{kA}});
  EXPECT_EQ(view().pools[0].free_blocks, 6);
  must({Settle{}});
  EXPECT_EQ(view().pools[0].free_blocks, 8);
}

TEST_F(Overlap, rebased_block_is_held_until_the_steps_that_read_it_settle) {
  start(preset("tiny-full"));
  compute(kB, run(0, 4));
  cache(run(0, 4));
  must({Resize{kB, 8}, schedule(kB, {4}), schedule(kB, {5}), Commit{kB, 4}, schedule(kB, {6}),
        Settle{}});
  EXPECT_THAT(ordinals(kB, false), ElementsAre(0));
  EXPECT_EQ(view().pools[0].free_blocks, 5);
  must({Settle{}});
  EXPECT_EQ(view().pools[0].free_blocks, 6);
}

TEST_F(Overlap, request_that_is_always_in_flight_still_commits_past_a_twin) {
  start(with("tiny-window", [](Config& config) { config.max_model_len = 100; }));
  compute(kB, run(0, 4));
  cache(run(0, 4));
  must({Resize{kB, 5}, schedule(kB, {4})});
  for (Token token = 5; token < 100; ++token) {
    must({Resize{kB, token + 1}, schedule(kB, {token}), Settle{}, Commit{kB, token}});
  }
}

TEST_F(Overlap, has_a_limit) {
  start(preset("tiny-full"));
  must({Create{kA}, Resume{kA}, Resize{kA, 30}});
  for (Token token = 0; token < 28; ++token) {
    if (token >= kMaxUnsettledSteps) {
      EXPECT_FALSE(apply(schedule(kA, {token})).ok());
      must({Settle{}});
    }
    must({schedule(kA, {token})});
  }
}

using InjectedFailure = Rules;

// ovg-project/kvcached#364
TEST_F(InjectedFailure, refuses_the_operation_whichever_block_it_strikes) {
  for (const int32_t after : {0, 1, 2, 3}) {
    start(with("tiny-full", [](Config& config) { config.pools[0].num_blocks = 3; }));
    cache(run(0, 4));
    must({Create{kA}, Resume{kA}, FailAllocation{after}});
    EXPECT_EQ(apply(Resize{kA, 12}).ok(), after == 3);
    EXPECT_EQ(hit(run(0, 4)), after == 3 ? 0 : 4);
    EXPECT_EQ(apply(Create{kB}).ok(), after < 3);
  }
}

TEST_F(InjectedFailure, is_told_apart_from_a_real_shortage) {
  model::Cache cache{with("tiny-full", [](Config& config) { config.pools[0].num_blocks = 3; })};
  const auto shortage_of = [&](const Operation& operation) {
    model::Transition next = model::apply(std::move(cache), operation);
    cache = std::move(next.cache);
    return next.shortage;
  };
  for (const Operation& operation :
       std::vector<Operation>{Create{kA}, Resume{kA}, FailAllocation{1}}) {
    EXPECT_EQ(shortage_of(operation), model::Shortage::kNone);
  }
  EXPECT_EQ(shortage_of(Resize{kA, 16}), model::Shortage::kReal);
  EXPECT_EQ(shortage_of(Resize{kA, 8}), model::Shortage::kInjected);
  EXPECT_EQ(shortage_of(Resize{kA, 16}), model::Shortage::kReal);
  EXPECT_EQ(shortage_of(Resize{kA, 8}), model::Shortage::kNone);
}

TEST_F(InjectedFailure, only_skips_a_snapshot) {
  start(preset("tiny-ssm"));
  compute(kA, run(0, 4));
  must({FailAllocation{0}, Commit{kA, 4}});
  EXPECT_TRUE(view().tree.empty());
}

// vllm-project/vllm#51031: two ranks with blocks of 4, pages of 2 and an interleave of 4.
TEST(ContextParallel, page_size_has_no_say_in_who_owns_a_token) {
  const Config config = with("tiny-full", [](Config& one) {
    one.block_tokens = 8;
    one.ranks = 2;
    one.interleave_tokens = 4;
  });
  ASSERT_EQ(validate(config).message(), "");
  const auto slots = [&](int32_t rank) {
    std::vector<int64_t> all;
    for (Position at{0}; at.value < 10; ++at.value) {
      all.push_back(model::slot_on_rank(config, 0, rank, {BlockId{5}, BlockId{2}}, at).value);
    }
    return all;
  };
  EXPECT_THAT(slots(0), ElementsAre(20, 21, 22, 23, -1, -1, -1, -1, 8, 9));
  EXPECT_THAT(slots(1), ElementsAre(-1, -1, -1, -1, 20, 21, 22, 23, -1, -1));
}

TEST(ContextParallel, refuses_sizes_that_split_a_round_or_an_entry) {
  const auto complaint = [](int32_t ranks, int32_t interleave_tokens) {
    Config config = preset("everything");
    config.ranks = ranks;
    config.interleave_tokens = interleave_tokens;
    return std::string(validate(config).message());
  };
  EXPECT_THAT(complaint(3, 2), HasSubstr("not a multiple of ranks * interleave_tokens"));
  EXPECT_THAT(complaint(2, 1), HasSubstr("ranks would split an entry"));
  EXPECT_THAT(complaint(0, 2), HasSubstr("ranks: must be from 1"));
}

using Events = Rules;

TEST_F(Events, announce_a_node_before_its_blocks_and_remove_it_after) {
  Config config = with_host("tiny-full", 1, 1);
  config.kv_events = true;
  start(config);
  const auto heard = [&] {
    std::vector<std::string> all;
    for (const KvEvent& event : commands().events) {
      all.push_back(
          (event.kind == KvEvent::Kind::kStored ? "+" : "-") +
          (event.group ? properties::words(event.tier) : "node" + properties::words(event.tokens)));
    }
    return all;
  };
  compute(kA, run(0, 4));
  must({Commit{kA, 4}});
  EXPECT_THAT(heard(), ElementsAre("+node[0..3]", "+device"));
  must({Close{kA}});
  cache(run(100, 4));
  must({Create{kB}, Resume{kB}, Resize{kB, 4}});
  EXPECT_THAT(heard(), ElementsAre("-host", "-node[]", "-device", "+host"));
}

}  // namespace
}  // namespace kvproof::tests
