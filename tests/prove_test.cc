// `kvproof prove`, as a user runs it.
#include <nlohmann/json.hpp>

#include "tests/support.h"

namespace kvproof::tests {
namespace {

using nlohmann::json;

class Prove : public testing::Test {
 protected:
  // The counterexamples, by obligation. All else must be proved.
  json refutations(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"prove", "--out", folder.path(), "--timeout", "2m", "--json"});
    const Output output = kvproof(flags);
    const json report = json::parse(output.results);
    json refuted = json::object();
    for (const json& one : report.at("obligations")) {
      EXPECT_EQ(one.at("status"), one.at("counterexample").is_null() ? "proved" : "refuted") << one;
      if (one.at("status") == "refuted") refuted[one.at("id")] = one.at("counterexample");
    }
    EXPECT_EQ(output.status, refuted.empty() ? 0 : 1);
    return refuted;
  }

  json refutations_of_glm(std::vector<std::string> flags) const {
    flags.insert(flags.end(), {"--preset", "glm-5.3-flash"});
    return refutations(flags);
  }

  static void expect_history_shows(const json& counterexample) {
    const std::string file = counterexample.at("file");
    EXPECT_EQ(kvproof({"replay", file, "--fault", counterexample.at("fault")}).status, 1);
    EXPECT_EQ(kvproof({"replay", file}).status, 0);
  }

  Folder folder;
};

TEST_F(Prove, proves_every_geometry) { EXPECT_EQ(refutations({}), json::object()); }

TEST_F(Prove, proves_a_sound_deployment) {
  EXPECT_EQ(refutations_of_glm({}), json::object());
  EXPECT_EQ(refutations_of_glm({"--max-model-len", "1"}), json::object());
  EXPECT_EQ(refutations_of_glm({"--kernel-block-size", "64"}), json::object());
  EXPECT_EQ(refutations_of_glm({"--ring-size", "5", "--num-speculative-tokens", "2"}),
            json::object());
  EXPECT_EQ(refutations_of_glm({"--index-bits", "32", "--num-blocks", "3276"}), json::object());
}

TEST_F(Prove, refutes_a_table_of_block_ids_twice) {
  const json refuted = refutations_of_glm({"--kernel-block-size", "640"});
  EXPECT_EQ(refuted.size(), 2);
  const json& page = refuted.at("expansion-keeps-address");
  EXPECT_EQ(page.at("group"), "index");
  EXPECT_EQ(page.at("values"), json({{"position", 0}, {"block", 1}, {"table_row", 0}}));
  EXPECT_THAT(page.at("fix").get<std::string>(), HasSubstr("2050 columns"));
  EXPECT_EQ(refuted.at("column-in-row").at("values").at("position"), 52'480);
  expect_history_shows(page);
  EXPECT_EQ(refutations_of_glm({"--fault", "manager-block-table"}).at("column-in-row").at("values"),
            refuted.at("column-in-row").at("values"));
}

TEST_F(Prove, refutes_a_ring_mapped_as_pages_at_position_4) {
  const json refuted = refutations_of_glm({"--fault", "ring-through-paged-mapper"});
  EXPECT_EQ(refuted.size(), 1);
  EXPECT_EQ(refuted.at("column-in-row").at("values").at("position"), 4);
  expect_history_shows(refuted.at("column-in-row"));
}

TEST_F(Prove, refutes_a_release_check_without_the_exemption) {
  const json refuted = refutations_of_glm({"--fault", "ssm-release-check"});
  EXPECT_EQ(refuted.size(), 1);
  EXPECT_EQ(refuted.at("bad-ordinal-has-no-cell").at("values").at("ordinal"), -1);
  expect_history_shows(refuted.at("bad-ordinal-has-no-cell"));
}

TEST_F(Prove, refutes_a_ring_too_small_for_its_drafts) {
  const json refuted = refutations_of_glm({"--ring-size", "4", "--num-speculative-tokens", "2"});
  EXPECT_EQ(refuted.size(), 1);
  const json& ring = refuted.at("ring-keeps-needed-rows");
  EXPECT_EQ(ring.at("values"),
            json({{"history", 2}, {"accepted", 1}, {"needed", 0}, {"written", 4}}));
  EXPECT_THAT(ring.at("fix").get<std::string>(), HasSubstr("at least 5 rows"));
  EXPECT_EQ(ring.at("file"), nullptr);
}

TEST_F(Prove, refutes_32_bit_offsets_at_the_first_block_past_them) {
  const json refuted = refutations_of_glm({"--index-bits", "32"});
  EXPECT_EQ(refuted.size(), 1);
  EXPECT_EQ(refuted.at("page-in-block").at("values").at("block"), (int64_t{1} << 31) / 655'360);
}

TEST_F(Prove, counts_offsets_in_elements_if_asked_and_says_so) {
  const std::string model = folder.write(
      "small.json", R"({"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 512,
      "num_attention_heads": 4, "head_dim": 128, "max_position_embeddings": 1024})");
  const auto flags = [&](const char* blocks, const char* element_bytes) {
    return std::vector<std::string>{"--model",         model,        "--num-blocks", blocks,
                                    "--block-size",    "16",         "--index-bits", "32",
                                    "--element-bytes", element_bytes};
  };
  const auto first_block = [&](const char* blocks, const char* element_bytes) {
    return refutations(flags(blocks, element_bytes)).at("page-in-block").at("values").at("block");
  };
  EXPECT_EQ(first_block("100000", "1"), 65'536);
  EXPECT_EQ(first_block("131073", "2"), 131'072);

  std::vector<std::string> fitting = flags("131072", "2");
  fitting.insert(fitting.begin(), "prove");
  const Output output = kvproof(fitting);
  EXPECT_EQ(output.status, 0);
  EXPECT_THAT(output.results, HasSubstr("with 32-bit offsets in elements of 2 bytes"));
  fitting.emplace_back("--json");
  EXPECT_EQ(json_of(fitting).at("offsets").at("unit"), "elements");
  EXPECT_THAT(kvproof({"prove", "--element-bytes", "2"}).notes, HasSubstr("needs --index-bits 32"));
}

TEST_F(Prove, refutes_compressed_slots_that_count_tokens) {
  const std::string config = folder.write(
      "compressed.json", R"({"block_tokens": 256, "max_model_len": 1024, "max_requests": 2,
      "pools": [{"num_blocks": 8, "stride_bytes": 1168}],
      "groups": [{"name": "c", "kind": "compressed", "entry_tokens": 128, "latent_bytes": 584}]})");
  EXPECT_EQ(refutations({"--config", config}), json::object());
  expect_history_shows(refutations({"--config", config, "--fault", "compressed-slots-by-token"})
                           .at("expansion-keeps-address"));
}

TEST_F(Prove, refutes_a_state_table_without_columns_for_drafts) {
  const json refuted =
      refutations_of_glm({"--num-speculative-tokens", "1", "--fault", "no-draft-columns"});
  EXPECT_THAT(refuted.at("drafts-have-own-cells").at("detail").get<std::string>(),
              HasSubstr("draft 1 has no cell"));
}

TEST_F(Prove, proves_a_deployment_with_context_parallelism) {
  EXPECT_TRUE(refutations_of_glm(
                  {"--decode-context-parallel-size", "4", "--cp-kv-cache-interleave-size", "640"})
                  .empty());
}

TEST_F(Prove, finds_the_smallest_geometry_that_a_fault_breaks) {
  const json refuted = refutations({"--fault", "manager-block-table"});
  const json& values = refuted.at("column-in-row").at("values");
  EXPECT_EQ(values.at("pages_per_block"), 2);
  EXPECT_EQ(values.at("position"), 1);
  expect_history_shows(refuted.at("column-in-row"));
}

TEST_F(Prove, is_undecided_if_it_cannot_finish) {
  const Output output = kvproof({"prove", "--timeout", "1ms", "--max-model-len", "1"});
  EXPECT_EQ(output.status, 3);
  EXPECT_THAT(output.results, HasSubstr("UNKNOWN"));
}

TEST_F(Prove, writes_its_queries) {
  json_of({"prove", "--preset", "tiny-full", "--smt2", folder.path("queries")});
  const std::string lemma = contents(folder.path("queries/multiples-are-ordered.0.0.smt2"));
  EXPECT_THAT(lemma, testing::StartsWith("; unsat means"));
  EXPECT_THAT(lemma,
              testing::AllOf(HasSubstr("(declare-fun step () Int)"), HasSubstr("(check-sat)")));
  EXPECT_THAT(contents(folder.path("queries/multiples-are-ordered.0.0.premises.smt2")),
              testing::StartsWith("; sat means"));
}

TEST_F(Prove, refuses_a_fault_that_it_could_not_see) {
  const Output output = kvproof({"prove", "--fault", "eager-prune"});
  EXPECT_EQ(output.status, 2);
  EXPECT_THAT(output.notes, HasSubstr("tested, not proved"));
}

TEST(Check, refuses_the_layouts_that_prove_refutes) {
  for (const auto& [flag, value] : {std::pair("--kernel-block-size", "640"),
                                    {"--ring-size", "2"},
                                    {"--num-speculative-tokens", "2"},
                                    {"--index-bits", "32"}}) {
    const Output output = kvproof({"check", "--preset", "glm-5.3-flash", flag, value});
    EXPECT_EQ(output.status, 2);
    EXPECT_THAT(output.notes, testing::AllOf(HasSubstr(flag), HasSubstr("kvproof prove")));
  }
}

}  // namespace
}  // namespace kvproof::tests
