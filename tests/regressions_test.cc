// The histories of the bugs that kvproof was founded on, with the values that are right.
#include "impl/device_tables.h"
#include "kernels/layouts.h"
#include "properties/faults/faults.h"
#include "properties/histories/history_file.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using properties::Checker;
using properties::History;

properties::Implementation with_fault(const char* name) {
  return properties::find_fault(name)->implementation;
}

class Regression : public OnDevice {
 protected:
  // Leaves the last state in `view`, and the result of each probe in `hits`.
  void replay(const std::string& name) {
    history_ = properties::read_history_file("tests/histories/" + name + ".jsonl");
    const auto observe = [&](const Operation& operation, const Checker& checker) {
      EXPECT_TRUE(checker.last_result().ok()) << "operation " << checker.operations();
      if (std::holds_alternative<Probe>(operation))
        hits.push_back(checker.last_result().hit_tokens);
      view = checker.subject().view();
      return true;
    };
    const auto shipped = properties::shipped_implementation();
    EXPECT_EQ(verdict_of(check_history(history_, shipped, device(), observe).failure), "ok");
  }

  std::string broken_by(const char* fault) const {
    return verdict_of(check_history(history_, with_fault(fault), device()).failure);
  }

  CacheView view;
  std::vector<int32_t> hits;

 private:
  History history_;
};

TEST_P(Regression, commit_that_evicts_its_own_snapshot_keeps_the_whole_path) {
  replay("orphan-during-commit");
  EXPECT_TRUE(view.requests.at(kA).committing);
  EXPECT_EQ(view.tree.size(), 3);
  EXPECT_THAT(hits, ElementsAre(6));
}

TEST_P(Regression, pure_ssm_request_is_reattached) {
  replay("orphan-of-pure-ssm");
  EXPECT_EQ(view.requests.at(kA).committed_tokens, 4);
  EXPECT_THAT(hits, ElementsAre(4, 0));
  EXPECT_THAT(broken_by("no-reattach"), HasSubstr("TREE-3"));
}

TEST_P(Regression, evicted_snapshot_leaves_attention_blocks_attached) {
  replay("snapshot-evicted-under-attention");
  EXPECT_THAT(view.tree.at({{1, 2}}), ElementsAre(testing::Ne(kNoBlock), kNoBlock));
  EXPECT_THAT(view.tree.at({{1, 2, 3, 4}}), ElementsAre(testing::Ne(kNoBlock), kNoBlock));
  EXPECT_THAT(hits, ElementsAre(0));
  EXPECT_THAT(broken_by("eager-prune"), HasSubstr("TREE-2"));
}

TEST_P(Regression, ssm_state_is_freed_whether_or_not_it_is_locked) {
  for (const char* name : {"ssm-close", "ssm-suspend-and-close"}) {
    replay(name);
    EXPECT_EQ(view.pools[0].free_blocks, 2);
    EXPECT_THAT(broken_by("ssm-release-check"), HasSubstr("INDEX-3"));
  }
}

TEST_P(Regression, stale_block_is_published_under_a_pruned_node_and_released) {
  replay("stale-block-under-orphan");
  EXPECT_EQ(view.requests.at(kA).blocks.size(), 1);
  EXPECT_EQ(view.requests.at(kA).committed_tokens, 4);
  EXPECT_THAT(hits, ElementsAre(4));
  EXPECT_THAT(broken_by("no-reattach"), HasSubstr("TREE-3"));
}

TEST_P(Regression, stopping_leaves_one_block_pinned) {
  replay("stop-with-stale-block");
  EXPECT_EQ(view.requests.at(kA).blocks.size(), 1);
  EXPECT_THAT(broken_by("stop-without-cleanup"), HasSubstr("REQ-3"));
}

TEST_P(Regression, version_1_file_means_what_it_did) {
  replay("every-field-of-version-1");
  EXPECT_THAT(hits, ElementsAre(32));
  EXPECT_EQ(view.tree.size(), 2);
}

TEST_P(Regression, version_1_file_with_every_feature_means_what_it_did) {
  replay("every-feature-of-version-1");
  EXPECT_THAT(hits, ElementsAre(3, 1));
  EXPECT_EQ(view.requests.at(kB).history_tokens, 4);
  EXPECT_EQ(view.host_pools[0].free_blocks, 4);
}

KVPROOF_TEST_ON_EVERY_BACKEND(Regression);

// vllm-project/vllm#56380, at its real size.
class Glm : public OnDevice {
 protected:
  static constexpr int32_t kPromptTokens = 160'640;
  static constexpr int32_t kStepTokens = 7'680;
  static constexpr int32_t kIndex = 1;

  Glm() {
    // The last 260 blocks of the pool, whose bytes lie past 2^32.
    history.config = preset("glm-5.3-flash");
    history.config.max_requests = 2;
    history.config.pools[0].first_block = history.config.pools[0].num_blocks - 260;
    history.operations = {Create{kA}, Resume{kA}, Resize{kA, kPromptTokens}};
    for (int32_t first = 0; first < kPromptTokens; first += kStepTokens) {
      const int32_t count = std::min(kStepTokens, kPromptTokens - first);
      history.operations.emplace_back(step(kA, run(first, count)));
    }
  }

  // Maps the whole prompt through the index group's table alone.
  std::pair<std::vector<Slot>, std::optional<kernels::Report>> map_prompt(
      const properties::Implementation& implementation,
      int32_t blocks = kPromptTokens / 640) const {
    const kernels::TableLayout layout = implementation.table_layouts(history.config, 0)[kIndex];
    impl::DeviceTables tables(device(), {&layout, 1});
    kernels::ErrorWords errors(device());
    std::vector<TableUpdate> updates(blocks);
    for (int32_t at = 0; at < std::ssize(updates); ++at) {
      updates[at] = {0, 0, Ordinal{at}, BlockId{history.config.pools[0].num_blocks - 1 - at}};
    }
    const kernels::Buffer<TableUpdate> list(device(), updates);
    tables.update(list.span(), errors[0]);
    const BatchRow row{0, Position{0}, kPromptTokens};
    tables.map_slots({&row, 1}, errors[0]);
    return {tables.download_slots(), errors.take()[0]};
  }

  History history;
};

TEST_P(Glm, every_entry_of_a_160640_token_prompt_is_gathered_right) {
  EXPECT_EQ(kernels::table_layouts(history.config)[kIndex].columns, 2050);
  int32_t computed_tokens = 0;
  const auto observe = [&](const Operation&, const Checker& checker) {
    computed_tokens = checker.view().requests.at(kA).history_tokens;
    return true;
  };
  // Each step gathers every entry so far, and DATA-2 compares them all.
  const auto shipped = properties::shipped_implementation();
  EXPECT_EQ(verdict_of(check_history(history, shipped, device(), observe).failure), "ok");
  EXPECT_EQ(computed_tokens, kPromptTokens);

  const auto [slots, report] = map_prompt(shipped);
  EXPECT_EQ(kPromptTokens - std::ranges::count(slots, kNoSlot), 40'160);
  EXPECT_EQ(report, std::nullopt);
}

TEST_P(Glm, table_of_block_ids_reaches_no_further_than_token_52479) {
  properties::Implementation faulty = with_fault("manager-block-table");
  EXPECT_EQ(faulty.table_layouts(history.config, 0)[kIndex].columns, 410);
  EXPECT_THAT(verdict_of(check_history(history, faulty, device()).failure),
              testing::StartsWith("INDEX-1: r0, group \"index\" (pooled), table column 0"));

  // With the whole pool backed, as in the report. 410 blocks fill the row, and still fall short.
  history.config.pools[0].first_block = 1;
  EXPECT_EQ(map_prompt(faulty, 410).second, (kernels::Report{0, 52'480}));
  EXPECT_NE(map_prompt(faulty, 410).first[52'479], kNoSlot);
  // The prompt's own 251 blocks do not even get that far.
  EXPECT_EQ(map_prompt(faulty).second, (kernels::Report{0, 32'128}));
}

TEST_P(Glm, ring_through_the_paged_mapper_leaves_its_row_at_position_4) {
  const auto failure =
      check_history(history, with_fault("ring-through-paged-mapper"), device()).failure;
  EXPECT_THAT(verdict_of(failure), testing::AllOf(HasSubstr("SLOT-1"), HasSubstr("position 4\n")));
}

KVPROOF_TEST_ON_EVERY_BACKEND(Glm);

}  // namespace
}  // namespace kvproof::tests
