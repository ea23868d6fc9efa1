// The files of the search and of users' kernels and wiring are read back as they were written.
#include <nlohmann/json.hpp>
#include <set>

#include "base/files/shell_word.h"
#include "properties/kernel/scene_file.h"
#include "properties/kernel/scene_source.h"
#include "properties/kernel/situations.h"
#include "properties/search/reports/report_file.h"
#include "properties/wiring/history_file.h"
#include "tests/generators.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using Words = std::vector<std::string>;

// Mostly what a shell or JSON acts on.
rc::Gen<std::string> awkward_text() {
  return rc::gen::container<std::string>(rc::gen::elementOf(std::string("a -'\"\\$;\n\t#@:")));
}

rc::Gen<int64_t> some_count() { return rc::gen::cast<int64_t>(gen::number(0, 1'000'000)); }

rc::Gen<search::Finding> any_finding() {
  using rc::gen::set;
  using search::Failure;
  using search::Finding;
  const auto failure = rc::gen::build<Failure>(
      set(&Failure::rule, rc::gen::element<std::string>("MGR-4", "RUN-1")),
      set(&Failure::detail, awkward_text()), set(&Failure::operations, some_count()),
      set(&Failure::place, awkward_text()), set(&Failure::trouble, awkward_text()));
  return rc::gen::build<Finding>(
      set(&Finding::failure, failure), set(&Finding::history, awkward_text()),
      set(&Finding::text, awkward_text()), set(&Finding::origin, awkward_text()),
      set(&Finding::replay_flags, rc::gen::container<Words>(awkward_text())),
      set(&Finding::count, some_count()), set(&Finding::is_known));
}

rc::Gen<search::Report> any_report() {
  using rc::gen::set;
  using search::Report;
  const auto counts = rc::gen::container<search::Counts>(awkward_text(), some_count());
  const auto lines = rc::gen::container<Words>(awkward_text());
  const auto run = rc::gen::construct<search::Run>(rc::gen::arbitrary<uint64_t>(), some_count(),
                                                   rc::gen::arbitrary<bool>(), awkward_text());
  return rc::gen::build<Report>(
      rc::gen::just(Report{.seed = UINT64_MAX, .shard = search::Shard{2, 3}}),
      set(&Report::subject, awkward_text()),
      set(&Report::nouns, rc::gen::construct<search::Nouns>(awkward_text(), awkward_text())),
      set(&Report::run, rc::gen::cast<std::optional<search::Run>>(run)),
      set(&Report::histories, some_count()), set(&Report::checked, some_count()),
      set(&Report::reached, counts), set(&Report::sizes, counts), set(&Report::not_checked, lines),
      set(&Report::remarks, lines), set(&Report::shortfalls, lines), set(&Report::problems, lines),
      set(&Report::findings, rc::gen::container<std::vector<search::Finding>>(any_finding())));
}

std::optional<std::string> unless(bool holds, const std::string& text) {
  return holds ? std::nullopt : std::optional(text);
}

TEST(ReportFile, is_read_back_whole) {
  const Folder folder;
  const auto survives = [&](const char* dropped) {
    return [&folder, dropped](const search::Report& report) {
      nlohmann::ordered_json object = to_json(report, search::Detail::kWhole);
      object.erase(dropped);
      const std::string text = object.dump();
      return unless(search::read_report_file(folder.write("report", text)) == report, text);
    };
  };
  const rc::detail::TestParams small{.maxSize = 12};
  const auto found = refute(any_report(), survives(""), small);
  EXPECT_FALSE(found) << found->why;
  EXPECT_TRUE(refute(any_report(), survives("not_checked"), small));
}

TEST(ShellWords, are_read_back_whole) {
  const auto found = refute(rc::gen::container<Words>(awkward_text()), [](const Words& words) {
    return unless(files::read_shell_words(files::shell_words(words)) == words,
                  files::shell_words(words));
  });
  EXPECT_FALSE(found) << found->why;
  EXPECT_FALSE(files::read_shell_words("'open"));
}

// Mutants of mutants too, which a corpus holds.
TEST(KernelCase, is_read_back_whole_and_reaches_only_what_applies) {
  const Conventions conventions{.window_tokens = {0, 5}, .indirect_rows = true};
  const auto choice = rc::gen::tuple(gen::number(0, std::ssize(contracts::contracts()) - 1),
                                     gen::number(0, 1000), gen::number(0, 3));
  const auto found = refute(choice, [&](const std::tuple<int32_t, int32_t, int32_t>& chosen) {
    const auto [number, index, mutations] = chosen;
    const contracts::Contract& contract = contracts::contracts()[number];
    contracts::SceneSource source(contract, conventions);
    contracts::Scene scene = source.scene_at(1, index);
    for (int32_t done = 0; done < mutations; ++done) scene = source.mutant_of(scene, 1, done);
    const Words applying = aims_of(contract, conventions).situations;
    for (const std::string& name : situations_of(scene, contract, conventions)) {
      if (std::ranges::count(applying, name) == 0)
        return unless(false, contract.name + (": " + name));
    }
    const std::string text = to_json_lines(scene, contract, {{"device", "cpu"}});
    return unless(read_scene_text(text, "", contract, conventions) == scene, text);
  });
  EXPECT_FALSE(found) << found->why;
}

TEST(KernelCase, is_the_same_in_any_order) {
  const Conventions conventions;
  contracts::SceneSource source(contracts::find_contract("kv_write"), conventions);
  const contracts::Scene seventh = source.scene_at(1, 7);
  EXPECT_FALSE(source.scene_at(1, 6) == seventh);
  EXPECT_FALSE(source.scene_at(2, 7) == seventh);
  EXPECT_TRUE(source.scene_at(1, 7) == seventh);
}

TEST(KernelCase, of_version_1_opens_and_is_refused_under_other_conventions) {
  const std::string text = contents("tests/histories/kernel/version-1.jsonl");
  const contracts::Contract& contract = contracts::find_contract("draft_slot_mapping");
  EXPECT_EQ(to_json_lines(read_scene_text(text, "", contract, {}), contract, {}), text);
  EXPECT_THAT([&] { read_scene_text(text, "mine", contract, {.page_tokens = {16}}); },
              testing::ThrowsMessage<files::InputError>(HasSubstr("mine:1: scene.page_tokens")));
  EXPECT_THROW(read_scene_text(text, "", contract, {.empty_rows = false}), files::InputError);
}

TEST(WiringHistory, is_read_back_whole) {
  const auto found = refute(gen::cache_history(), [](const properties::History& any) {
    const wiring::Shape shape{.block_tokens = any.config.block_tokens, .max_model_len = 64};
    const wiring::History history{config_of(shape, any.config.max_requests, 3), any.operations};
    const std::string text = wiring::to_json_lines(history, {{"block_tokens", "4"}});
    return unless(read_history_text(text, "", shape) == history, text);
  });
  EXPECT_FALSE(found) << found->why;
}

TEST(WiringHistory, of_version_1_opens) {
  const std::string text = contents("tests/histories/wiring/version-1.jsonl");
  const wiring::Shape shape{.block_tokens = 4, .max_model_len = 64};
  const wiring::Plan plan = wiring::plan_of(read_history_text(text, "", shape));
  EXPECT_EQ(plan.num_blocks, 7);
  EXPECT_EQ(plan.steps.at(0).rows.at(0).batch.token_count, 6);
}

}  // namespace
}  // namespace kvproof::tests
