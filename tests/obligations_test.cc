// Every obligation is refuted when a formula is wrong, and the prover never calls doubt a proof.
#include "proofs/lemmas.h"
#include "proofs/prover.h"
#include "properties/histories/geometry.h"
#include "properties/histories/presets.h"
#include "tests/support.h"
#include "tests/wrong_formulas.h"

namespace kvproof::proofs {
namespace {

using testing::HasSubstr;

const Obligation& obligation(const std::string& id) {
  return *std::ranges::find(obligations(), id,
                            [](const Obligation& one) { return std::string(one.id); });
}

Finding decide(const Obligation& one, const Layout& layout = {},
               const Code& code = shipped_code()) {
  return prove({&one, 1}, layout, code, {.timeout = std::chrono::minutes(2), .jobs = 2}).at(0);
}

std::string failure_of(const Finding& finding) {
  return finding.counterexample ? finding.counterexample->failure : name_of(finding.status);
}

// GLM has every kind but a window, and no heads.
Layout every_kind() {
  Config config = tests::preset("glm-5.3-flash");
  config.groups[1].page_layout = PageLayout::kTiled;
  config.groups.push_back({.name = "window",
                           .kind = GroupKind::kWindow,
                           .page_tokens = 64,
                           .kv_heads = 2,
                           .head_bytes = 256,
                           .window_tokens = 1000,
                           .sink_tokens = 4});
  return {config};
}

class WrongFormula : public testing::TestWithParam<Mistake> {};

TEST_P(WrongFormula, is_refuted_with_its_smallest_case) {
  Code code = shipped_code();
  GetParam().make(code);
  EXPECT_THAT(failure_of(decide(obligation(GetParam().id), every_kind(), code)),
              HasSubstr(GetParam().failure));
}

INSTANTIATE_TEST_SUITE_P(For, WrongFormula, testing::ValuesIn(kMistakes), [](const auto& test) {
  std::string name = std::string(test.param.id) + "_" + std::to_string(test.index);
  std::ranges::replace(name, '-', '_');
  return name;
});

Layout chunks_with_scales() {
  Layout layout = every_kind();
  GroupConfig& group = layout.config->groups.back();
  group.chunk_tokens = std::exchange(group.window_tokens, 0);
  group.value_bytes = 128;
  group.scale_bytes = 6;
  return layout;
}

TEST(Obligations, refute_a_chunk_that_ends_one_token_early) {
  Code code = shipped_code();
  code.first_in_chunk = [sound = code.first_in_chunk](const I32& history, I32 chunk, I32 block) {
    return sound(history + 1, chunk, block);
  };
  const Obligation& one = obligation("window-reads-nothing-stale");
  EXPECT_EQ(failure_of(decide(one, chunks_with_scales())), "proved");
  EXPECT_THAT(failure_of(decide(one, chunks_with_scales(), code)),
              HasSubstr("with chunks, the query at 1999 reads token 1000"));
}

TEST(Obligations, refute_a_stride_that_leaves_out_the_scales) {
  Code code = shipped_code();
  code.kv_layout = [sound = code.kv_layout](const Sizes& sizes) {
    auto layout = sound(sizes);
    layout.second.head_stride_bytes = layout.second.head_stride_bytes - sizes.scale_bytes;
    return layout;
  };
  const Obligation& one = obligation("rows-do-not-overlap");
  EXPECT_EQ(failure_of(decide(one, chunks_with_scales())), "proved");
  EXPECT_THAT(failure_of(decide(one, chunks_with_scales(), code)), HasSubstr("is both"));
}

// States one claim about nothing in particular.
Finding claim(void (*state)(Proof&), std::chrono::milliseconds timeout = std::chrono::minutes(2)) {
  const Obligation one{"test", "", [](const Case&) { return true; }, nullptr,
                       [=](Proof& proof, const Code&) { state(proof); }};
  return prove({&one, 1}, {}, shipped_code(), {.timeout = timeout}).at(0);
}

TEST(Obligations, each_has_a_wrong_formula_or_is_a_lemma) {
  for (const Obligation& one : obligations()) {
    const auto is_for_it = [&](const Mistake& mistake) { return &obligation(mistake.id) == &one; };
    EXPECT_NE(std::ranges::any_of(kMistakes, is_for_it),
              std::string(one.statement).starts_with("lemma"))
        << one.id;
  }
}

TEST(Obligations, lemmas_without_their_conditions_are_refuted) {
  EXPECT_EQ(failure_of(claim([](Proof& proof) {
              const Term x = proof.any_integer("x");
              const Term step = proof.any_integer("step");
              proof.claim(implies(x < 1, x * step + step <= step), {"{} and {}", {x, step}});
            })),
            "-1 and -1");
  EXPECT_THAT(failure_of(claim([](Proof& proof) {
                const Term divisor = proof.any_integer("divisor");
                const Term product = proof.any_integer("product");
                proof.assume(divisor > 0 && product >= 3 * divisor);
                proof.claim(product / divisor == 3, {"{} by {}", {product, divisor}});
              })),
              "4 by 1");
}

TEST(Prover, refutes_arithmetic_that_is_undefined_or_loses_bits) {
  EXPECT_EQ(failure_of(claim([](Proof& p) { any_int(p, "page", 0) * 276'480; })),
            "7768 * 276480 does not fit 32 bits");  // As in vllm#47671.
  EXPECT_EQ(failure_of(claim([](Proof& p) { any_int(p, "x") + 1; })),
            "2147483647 + 1 does not fit 32 bits");
  EXPECT_EQ(failure_of(claim([](Proof& p) { any_int(p, "x") - 1; })),
            "-2147483648 - 1 does not fit 32 bits");
  EXPECT_EQ(failure_of(claim([](Proof& p) { narrow(widen(any_int(p, "x", 0)) * 2); })),
            "2147483648 does not fit 32 bits");
  EXPECT_EQ(failure_of(claim([](Proof& p) { 7 / any_int(p, "x"); })), "7 is divided by 0");
  EXPECT_EQ(failure_of(claim([](Proof& p) { any_int(p, "x") % 4; })), "-1 is divided by 4");
}

TEST(Prover, follows_both_ways_of_a_branch) {
  EXPECT_EQ(failure_of(claim([](Proof& proof) {
              const I32 x = any_int(proof, "x", 0, 100);
              proof.claim((x < 10 || (x > 50 && x != 77) ? x : 0).term == x || x.term < 60,
                          {"{}", {x}});
            })),
            "77");
}

TEST(Prover, does_not_prove_from_impossible_premises) {
  const Finding finding = claim([](Proof& proof) {
    const Term x = proof.any("x", 0, 9);
    proof.assume(x > 9);
    proof.claim(x == 42, {"never"});
  });
  EXPECT_EQ(finding.status, Status::kUnknown);
  EXPECT_THAT(finding.doubt, HasSubstr("premises"));
}

TEST(Prover, does_not_take_a_timeout_for_a_proof) {
  const auto fermat = [](Proof& proof) {
    const auto cube = [&](const char* name) {
      const Term x = proof.any(name, 1, int64_t{1} << 40);
      return x * x * x;
    };
    proof.claim(cube("x") + cube("y") != cube("z"), {"Euler was wrong"});
  };
  EXPECT_EQ(claim(fermat, std::chrono::milliseconds(20)).status, Status::kUnknown);
}

// If the prover's bounds left out a config that `validate` takes, its premises would not hold.
TEST(Prover, covers_configs_up_to_the_limits_of_validate) {
  std::vector<Config> configs;
  for (uint64_t index = 0; index < 8; ++index) {
    properties::Dice dice(rc::Random(rc::Random::Key{index}));
    configs.push_back(properties::random_tiny_config(dice, properties::random_features(dice)));
  }
  Config& vast = configs.emplace_back(every_kind().config.value());
  vast.block_tokens = kMaxBlockTokens;
  vast.max_model_len = kMaxModelLen;
  vast.max_requests = kMaxRequests;
  vast.draft_tokens = kMaxDraftTokens;
  vast.pools = {{std::numeric_limits<int32_t>::max() / 64, 0, {kMaxStrideBytes, kMaxStrideBytes}}};
  for (GroupConfig& group : vast.groups) group.page_tokens = is_paged(group) ? 1024 : 0;
  vast.groups[1].page_layout = PageLayout::kLinear;
  vast.groups[1].entry_tokens = kMaxEntryTokens;
  vast.groups[2].ring_tokens = kMaxBlockTokens;
  vast.groups[3].state_bytes = kMaxStrideBytes;
  vast.groups.back() = {.name = "window",
                        .kind = GroupKind::kWindow,
                        .page_tokens = 1024,
                        .kv_heads = kMaxKvHeads,
                        .head_bytes = 8,
                        .heads_first = true,
                        .window_tokens = kMaxModelLen,
                        .sink_tokens = kMaxModelLen};
  for (const Config& config : configs) {
    ASSERT_EQ(validate(config).message(), "");
    for (const Finding& finding : prove(obligations(), {config}, shipped_code(), {.jobs = 2})) {
      EXPECT_EQ(failure_of(finding), "proved")
          << finding.obligation->id << " in config " << &config - configs.data() << finding.doubt;
    }
  }
}

}  // namespace
}  // namespace kvproof::proofs
