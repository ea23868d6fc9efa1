// What keeps an operation's cost apart from the size of the tree: the checker's sweeps, and the
// model's orders of its published blocks.
#include "model/blocks.h"
#include "properties/faults/faults.h"
#include "properties/histories/generator.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using properties::Checker;
using properties::History;
using properties::Sweeps;

// Each request leaves four new blocks in the tree, until the pool is full.
History growing_tree(int32_t requests, int32_t pool_blocks) {
  History history{preset("tiny-full")};
  history.config.pools[0].num_blocks = pool_blocks;
  const int32_t tokens = 4 * history.config.block_tokens;
  for (int32_t request = 0; request < requests; ++request) {
    const Tokens prompt = run(100 * request, tokens);
    history.operations.insert(history.operations.end(),
                              {Create{kA, {prompt}}, Resume{kA}, Resize{kA, tokens},
                               step(kA, prompt), Commit{kA, tokens}, Close{kA}});
  }
  return history;
}

std::optional<properties::Failure> always_swept(const History& history,
                                                const properties::Implementation& implementation) {
  kernels::CpuDevice device(32);
  return check_operations(history, implementation, device, nullptr, properties::Guard::kCheapest,
                          Sweeps::always())
      .verdict.failure;
}

TEST(Sweeps, of_a_growing_tree_look_at_a_bounded_number_of_nodes_for_each_operation) {
  const History history = growing_tree(1500, 8192);
  kernels::CpuDevice device(32);
  Checker checker(history.config, properties::shipped_implementation(), device, {},
                  properties::Guard::kCheapest, Sweeps{});
  int64_t nodes = 0;
  checker.watch([&](properties::Stage stage, const properties::Evidence& evidence, bool) {
    if (stage == properties::Stage::kManager) nodes += std::ssize(evidence.after.tree);
  });
  for (const Operation& operation : history.operations)
    ASSERT_EQ(verdict_of(checker.apply(operation)), "ok");
  EXPECT_EQ(verdict_of(checker.sweep()), "ok");
  EXPECT_EQ(checker.view().tree.size(), 6000);
  EXPECT_LT(nodes, Sweeps::kFirstCreditBlocks + 25 * std::ssize(history.operations));
}

// Once, it touches a cached block, which shows only in the order of eviction.
template <int64_t kAtOperation>
class ReordersOnce : public impl::ManagerSubject<impl::SoundRules> {
 public:
  using ManagerSubject::ManagerSubject;

  Result apply(const Operation& operation) override {
    if (!std::holds_alternative<Probe>(operation) && ++operations_ == kAtOperation) {
      const RequestId other{99};
      ManagerSubject::apply(Create{other, {tests::run(0, 4)}});
      ManagerSubject::apply(Close{other});
    }
    return ManagerSubject::apply(operation);
  }

 private:
  int64_t operations_ = 0;
};

TEST(Sweeps, blame_the_very_operation_that_spoils_a_tree_of_any_size) {
  const History history = growing_tree(300, 8192);
  kernels::CpuDevice device(32);
  const auto blamed = [&](const properties::Implementation& implementation) {
    const auto failure = check_history(history, implementation, device).failure;
    return failure ? failure->rule + " at " + std::to_string(failure->operations) : "none";
  };
  EXPECT_EQ(blamed(properties::with_manager<ReordersOnce<20>>()), "MODEL-5 at 20");
  EXPECT_EQ(blamed(properties::with_manager<ReordersOnce<1502>>()), "MODEL-5 at 1502");
  EXPECT_EQ(blamed(properties::with_manager<ReordersOnce<1800>>()), "MODEL-5 at 1800");
}

// So many requests use up the credit, so that what follows is seldom swept.
History behind_a_large_tree(const std::vector<Operation>& operations) {
  History history = growing_tree(400, 8192);
  history.config.partial_reuse = true;
  history.operations.insert(history.operations.end(), operations.begin(), operations.end());
  return history;
}

TEST(Sweeps, follow_at_once_when_a_request_has_a_block_that_should_be_only_the_trees) {
  const Tokens cached = run(900'000, 3);
  const History history =
      behind_a_large_tree({Create{kA}, Resume{kA}, Resize{kA, 3}, step(kA, cached), Commit{kA, 3},
                           Close{kA}, Create{kB, {cached.slice(0, 2)}}, Resume{kB}, Resize{kB, 3},
                           step(kB, run(7, 1)), Close{kB}});
  kernels::CpuDevice device(32);
  const auto& faulty = properties::find_fault("no-copy-on-write")->implementation;
  const properties::Verdict verdict = check_history(history, faulty, device);
  EXPECT_THAT(verdict_of(verdict.failure), testing::StartsWith("OWN-2"));
  EXPECT_EQ(verdict.operations, std::ssize(history.operations) - 3);
  const properties::Verdict sound =
      check_history(history, properties::shipped_implementation(), device);
  EXPECT_EQ(verdict_of(sound.failure), "ok");
  EXPECT_GT(sound.unswept_moves, 100);
}

TEST(Sweeps, end_though_a_queue_of_blocks_has_become_a_circle) {
  const Tokens cached = run(100 * 398, 4);
  const History history = behind_a_large_tree(
      {Create{kA}, Resume{kA}, Resize{kA, 4}, step(kA, cached), Commit{kA, 4}, Close{kA}});
  kernels::CpuDevice device(32);
  const auto& faulty = properties::find_fault("pinned-block-stays-queued")->implementation;
  const properties::Verdict verdict = check_history(history, faulty, device);
  EXPECT_THAT(verdict_of(verdict.failure), testing::StartsWith("OWN-3"));
  EXPECT_EQ(verdict.operations, std::ssize(history.operations) - 1);
}

TEST(Sweeps, pass_a_large_pool_that_evicts) {
  kernels::CpuDevice device(32);
  const auto shipped = properties::shipped_implementation();
  EXPECT_EQ(verdict_of(check_history(growing_tree(600, 1001), shipped, device).failure), "ok");
}

TEST(Sweeps, give_every_fault_the_verdict_of_a_sweep_after_each_operation) {
  kernels::CpuDevice device(32);
  int64_t failures = 0;
  for (uint64_t index = 0; index < 12; ++index) {
    History history = properties::generate_history(5, index, {}, {});
    history.kernel_inputs.clear();
    for (const properties::Fault& fault : properties::faults()) {
      const auto expected = always_swept(history, fault.implementation);
      const auto found = check_history(history, fault.implementation, device).failure;
      ASSERT_EQ(verdict_of(found), verdict_of(expected)) << fault.name << ", history " << index;
      if (expected) {
        EXPECT_EQ(found.value().operations, expected->operations);
        ++failures;
      }
    }
  }
  EXPECT_GT(failures, 20);
}

void expect_orders_to_agree_with_a_walk(const model::Cache& cache, const Prefix& prefix) {
  std::set<model::Key> below;
  int32_t longest = 0;
  int32_t start = 0;
  for (const auto& [key, published] : cache.published) {
    const model::Key* owner =
        cache.published.key_of({model::pool_of(cache.config, key.group), published.block});
    EXPECT_TRUE(owner != nullptr && *owner == key);
    if (key.prefix.scope != prefix.scope) continue;
    if (key.prefix.tokens.starts_with(prefix.tokens)) below.insert(key);
    if (key.prefix != prefix && prefix.tokens.starts_with(key.prefix.tokens))
      start = std::max(start, key.prefix.tokens.size());
    longest = std::max(longest, key.prefix.tokens.common_prefix(prefix.tokens));
  }
  for (const model::Key& key : cache.published.starting_with(prefix))
    EXPECT_EQ(below.erase(key), 1);
  EXPECT_TRUE(below.empty());
  EXPECT_EQ(cache.published.longest_start(prefix), start);
  EXPECT_EQ(cache.published.longest_match(prefix), longest);
}

TEST(PublishedBlocks, answer_as_a_walk_over_all_keys_does) {
  int64_t hits = 0;
  for (uint64_t index = 0; index < 150; ++index) {
    const History history = properties::generate_history(2, index, {}, {});
    model::Cache cache{history.config};
    for (const Operation& operation : history.operations) {
      model::Transition next = model::apply(std::move(cache), operation);
      cache = std::move(next.cache);
      const auto* create = std::get_if<Create>(&operation);
      if (create == nullptr) continue;
      hits += next.result.hit_tokens > 0 ? 1 : 0;
      const Tokens& prompt = create->match.prompt;
      for (const int32_t length : {0, 1, prompt.size() / 2, prompt.size()})
        expect_orders_to_agree_with_a_walk(cache, {prompt.slice(0, length), create->match.scope});
    }
  }
  EXPECT_GT(hits, 100);
}

}  // namespace
}  // namespace kvproof::tests
