// The commands, flags, JSON keys and exit statuses that users' scripts rely on.
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/commands.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using nlohmann::json;

TEST(Check, says_what_ran_where) {
  const Output output = kvproof({"check", "--backend", "cpu", "--seed", "4", "--histories", "5"});
  EXPECT_EQ(output.status, 0);
  EXPECT_THAT(output.results, testing::ContainsRegex("^OK .* in 5 histories, .* on cpu .*seed 4"));
}

TEST(Check, reports_its_counts_as_json) {
  const json report = json_of({"check", "--preset", "hybrid", "--seed", "1", "--histories", "20"});
  EXPECT_EQ(report.at("histories"), 20);
  EXPECT_GT(report.at("operations"), 20);
  EXPECT_GT(report.at("seconds"), 0);
  EXPECT_GT(report.at("reached").at("prefix_hit"), 0);
  EXPECT_EQ(report.at("failures"), json::array());
  EXPECT_GE(json_of({"check", "--seed", "1", "--operations", "700"}).at("operations"), 700);
  EXPECT_GT(json_of({"check", "--seed", "1", "--time", "50ms"}).at("histories"), 0);
}

TEST(Check, uses_the_features_that_are_named_and_no_others) {
  const json reached =
      json_of({"check", "--features", "forks,drafts", "--seed", "1", "--histories", "40"})
          .at("reached");
  EXPECT_GT(reached.at("drafts+forks"), 0);
  EXPECT_EQ(reached.at("host_tier"), 0);
  EXPECT_EQ(reached.at("items"), 0);
}

TEST(Check, does_not_pass_without_reaching_a_feature_that_is_named) {
  const json report =
      json_of({"check", "--features", "host_tier", "--seed", "1", "--histories", "1"}, 3);
  EXPECT_EQ(report.at("problems"), json::array({"host_tier was asked for, but never reached"}));
}

TEST(Check, says_what_it_covered_and_what_it_did_not) {
  const Output output = kvproof({"check", "--preset", "hybrid", "--seed", "1", "--histories", "9"});
  EXPECT_THAT(output.results, testing::ContainsRegex("at most: [0-9,]+ tokens in a context"));
  EXPECT_THAT(output.results, HasSubstr("not checked: host_tier"));
}

TEST(Replay, counts_one_operation_as_one_and_none_as_no_pass) {
  const Folder folder;
  const json config =
      json::parse(kvproof({"layout", "--preset", "tiny-full", "--as-config"}).results);
  const std::string header = json{{"version", 1}, {"config", config}}.dump() + "\n";
  const std::string create = R"({"op": "create", "request": 0})";
  EXPECT_THAT(kvproof({"replay", folder.write("one", header + create)}).results,
              testing::StartsWith("OK  1 operation in 1 history,"));
  EXPECT_EQ(kvproof({"replay", folder.write("none", header)}).status, 3);
}

TEST(Program, takes_ranks_and_interleave_together) {
  const auto block_tokens = [](const char* ranks, const char* interleave) {
    return json_of({"layout", "--preset", "everything", "--decode-context-parallel-size", ranks,
                    "--cp-kv-cache-interleave-size", interleave})
        .at("block_tokens");
  };
  EXPECT_EQ(block_tokens("1", "1"), 4);
  EXPECT_EQ(block_tokens("3", "4"), 12);
}

TEST(Check, saves_a_history_that_fails_with_the_fault_and_passes_without) {
  const Folder folder;
  const json failure =
      json_of({"check", "--fault", "ssm-release-check", "--seed", "1", "--out", folder.path("new")},
              1)
          .at("failures")
          .at(0);
  EXPECT_EQ(failure.at("invariant"), "INDEX-3");
  EXPECT_EQ(failure.at("operations"), 3);
  const std::string file = failure.at("file");
  EXPECT_EQ(json_of({"replay", file, "--fault", "ssm-release-check"}, 1).at("failures").at(0),
            failure);
  EXPECT_EQ(json_of({"replay", file}).at("operations"), 3);
}

TEST(Check, quotes_the_file_in_the_command_that_it_prints) {
  const Folder folder;
  const Output output = kvproof({"check", "--fault", "manager-block-table", "--seed", "1",
                                 "--backend", "cpu", "--out", folder.path("it's $HOME")});
  EXPECT_THAT(output.results, testing::StartsWith("FAILED  INDEX-1  "));
  EXPECT_THAT(output.results,
              HasSubstr("replay: kvproof replay '" + folder.path("it'\\''s $HOME/INDEX-1-")));
}

TEST(Check, prints_a_history_that_it_cannot_save) {
  const Folder folder;
  const Output output = kvproof({"check", "--fault", "ssm-release-check", "--seed", "1", "--out",
                                 folder.write("file", "") + "/below"});
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(output.notes, testing::AllOf(HasSubstr("cannot write"), HasSubstr("\"resume\"")));
}

TEST(Program, refuses_a_bad_flag_by_name) {
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{}, "Usage"},
      {{"chek"}, "chek"},
      {{"check", "--sead", "1"}, "--sead"},
      {{"check", "--seed", "-1"}, "--seed: expected a whole number"},
      {{"check", "--time", "soon"}, "--time: expected a duration"},
      {{"check", "--jobs", "0"}, "--jobs: expected a whole number from 1"},
      {{"check", "--preset", "glm"}, "glm-5.3-flash"},
      {{"check", "--features", "host_tier", "--preset", "hybrid"}, "host_tier switched off"},
      {{"check", "--features", "beams"}, "forks"},
      {{"check", "--fault", "none"}, "`kvproof faults` lists them"},
      {{"check", "--fault", "eager-prun"}, "did you mean \"eager-prune\"?"},
      {{"check", "--fault", "state-hit-in-same-step"}, "is in an example manager"},
      {{"check", "--contract", "slot_mapping"}, "--subject"},
      {{"check", "--subject", "a:b", "--contract", "slots"}, "slot_mapping"},
      {{"check", "--subject", "a:b", "--set", "device"}, "--set: expected NAME=VALUE"},
      {{"replay", "tests/histories/kernel/version-1.jsonl"}, "name that with --subject"},
      {{"check", "--backend", "tpu"}, "--backend"},
      {{"check", "--num-blocks", "9"}, "--preset"},
      {{"check", "--preset", "glm-5.3-flash", "--num-blocks", "1"}, "--num-blocks: pools[0]"},
      {{"check", "--out", "README.md"}, "is not a folder"},
      {{"replay"}, "FILE"},
      {{"replay", "absent.jsonl"}, "absent.jsonl: No such file"},
      {{"replay", "tests"}, "tests: Is a directory"},
      {{"replay", "README.md"}, "README.md:1: not valid JSON"},
      {{"trace", "README.md", "--fault", "eager-prune"}, "--verify"}};
  for (const auto& [arguments, message] : cases) {
    const Output output = kvproof(arguments);
    EXPECT_EQ(output.status, 2) << message;
    EXPECT_EQ(output.results, "");
    EXPECT_THAT(output.notes, HasSubstr(message));
  }
}

TEST(Program, cannot_decide_on_a_backend_that_is_absent) {
  const char* absent = kernels::best_backend() == kernels::Backend::kHip ? "cuda" : "hip";
  const Output output = kvproof({"check", "--backend", absent});
  EXPECT_EQ(output.status, 3);
  EXPECT_THAT(output.notes, HasSubstr(absent));
}

TEST(Program, does_not_succeed_if_its_results_are_lost) {
  std::ofstream full("/dev/full");
  std::ostringstream notes;
  cli::Console console{full, notes};
  EXPECT_EQ(cli::run({"faults"}, console), cli::Exit::kUndecided);
  EXPECT_THAT(notes.str(), HasSubstr("cannot write the results"));
}

TEST(Program, lists_faults_and_the_invariants_that_catch_them) {
  const json fault = json_of({"faults"}).at("faults").at(0);
  EXPECT_EQ(fault.at("name"), "manager-block-table");
  EXPECT_EQ(fault.at("source"), "vllm-project/vllm#56380");
  EXPECT_EQ(fault.at("runtime"), true);
  const json invariants = json_of({"invariants"}).at("invariants");
  const auto index_1 =
      std::ranges::find(invariants, "INDEX-1", [](auto& one) { return one.at("id"); });
  ASSERT_NE(index_1, invariants.end());
  EXPECT_NE(index_1->at("statement"), "");
  EXPECT_EQ(index_1->at("faults").at(0), "manager-block-table");
}

// Forty requests in five conversations, each turn extending the last by 700 tokens.
std::string conversations() {
  std::string text;
  for (int32_t index = 0; index < 40; ++index) {
    const int32_t length = 700 * (index / 5 + 1);
    json ids;
    for (int32_t at = 0; at * 512 < length; ++at) {
      ids.push_back((at + 1) * 512 <= length ? index % 5 * 100 + at : 1000 + index);
    }
    text += json{{"input_length", length}, {"output_length", 3}, {"hash_ids", ids}}.dump() + "\n";
  }
  return text;
}

TEST(Trace, counts_the_blocks_that_earlier_requests_left) {
  const Folder folder;
  const std::string file = folder.write("trace", conversations());
  const json report = json_of({"trace", file});
  EXPECT_EQ(report.at("requests"), 40);
  EXPECT_EQ(report.at("input_tokens"), 5 * 700 * 36);
  // The whole ids of turns 1 to 7.
  EXPECT_EQ(report.at("hit_tokens"), 5 * 512 * (1 + 2 + 4 + 5 + 6 + 8 + 9));
  EXPECT_GT(report.at("manager_seconds"), 0);
  EXPECT_EQ(json_of({"trace", file, "--limit", "6"}).at("hit_tokens"), 512);
  EXPECT_EQ(json_of({"trace", file, "--limit", "6", "--block-size", "200"}).at("hit_tokens"), 400);
  EXPECT_EQ(json_of({"trace", file, "--num-blocks", "44"}).at("refused_requests"), 35);
}

TEST(Trace, window_request_may_be_longer_than_its_pool) {
  const Folder folder;
  const std::string request = R"({"input_length": 30000, "hash_ids": [1]})";
  const json report = json_of({"trace", folder.write("trace", request + "\n" + request),
                               "--hash-block-size", "30000", "--preset", "tiny-window",
                               "--max-model-len", "30000", "--num-blocks", "2100"});
  EXPECT_EQ(report.at("refused_requests"), 0);
  EXPECT_EQ(report.at("hit_tokens"), 29'996);
}

TEST(Trace, does_not_verify_if_every_request_is_refused) {
  const Folder folder;
  const std::string file = folder.write("trace", conversations());
  const json report = json_of({"trace", file, "--verify", "--preset", "everything"}, 3);
  EXPECT_EQ(report.at("refused_requests"), 40);
  EXPECT_THAT(report.at("problems"), testing::Contains("no request was served, so no token ran"));
  EXPECT_THAT(json_of({"trace", file, "--verify", "--limit", "6", "--max-model-len", "800"})
                  .at("not_checked"),
              testing::Contains("1 refused request"));
}

class VerifiedTrace : public OnDevice {};

TEST_P(VerifiedTrace, passes_with_preemption_and_fails_with_a_fault) {
  const Folder folder;
  std::vector<std::string> arguments = {"trace",
                                        folder.write("trace", conversations()),
                                        "--verify",
                                        "--preset",
                                        "glm-5.3-flash",
                                        "--limit",
                                        "20",
                                        "--num-blocks",
                                        "60",
                                        "--backend",
                                        name_of(GetParam().backend)};
  const json report = json_of(arguments);
  EXPECT_EQ(report.at("refused_requests"), 0);
  EXPECT_GT(report.at("reached").at("refusal_out_of_memory"), 0);
  EXPECT_GT(report.at("reached").at("batch_of_several_requests"), 0);
  arguments.insert(arguments.end(), {"--fault", "ssm-release-check", "--out", folder.path()});
  EXPECT_EQ(json_of(arguments, 1).at("failures").at(0).at("invariant"), "INDEX-3");
}

KVPROOF_TEST_ON_EVERY_BACKEND(VerifiedTrace);

TEST(RealData, mooncake_trace_hits_as_a_separate_count_says) {
  const std::string file = data_file("traces/mooncake_conversation_trace.jsonl");
  if (file.empty()) GTEST_SKIP() << "KVPROOF_DATA has no Mooncake trace";
  const json unlimited = json_of({"trace", file});
  EXPECT_EQ(unlimited.at("requests"), 12'031);
  EXPECT_EQ(unlimited.at("input_tokens"), 144'793'823);
  EXPECT_EQ(unlimited.at("hit_tokens"), 54'097'440);
  EXPECT_EQ(json_of({"trace", file, "--num-blocks", "320000"}).at("hit_tokens"), 31'454'352);
  EXPECT_EQ(json_of({"trace", file, "--num-blocks", "32000"}).at("hit_tokens"), 6'609'792);
}

}  // namespace
}  // namespace kvproof::tests
