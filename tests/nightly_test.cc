// Campaigns on kvproof's own implementation. tests/python/test_campaigns.py has those that need a
// process of their own, or a user's manager.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include "properties/histories/generator.h"
#include "properties/histories/mutants.h"
#include "properties/search/corpus.h"
#include "properties/search/reports/junit.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using nlohmann::json;
using Arguments = std::vector<std::string>;

class Nightly : public testing::Test {
 protected:
  json check(Arguments arguments, int status = 0, const std::string& out = "out") const {
    arguments.insert(arguments.begin(),
                     {"check", "--backend", "cpu", "--keep-going", "--out", folder.path(out)});
    if (std::ranges::count(arguments, "--seed") == 0)
      arguments.insert(arguments.end(), {"--seed", "5"});
    return json_of(arguments, status);
  }

  json merge(Arguments arguments, int status = 0) const {
    arguments.insert(arguments.begin(), {"merge", "--out", folder.path("merged")});
    return json_of(arguments, status);
  }

  std::vector<std::string> histories_in(const std::string& name) const {
    return search::files_below(folder.path(name), search::is_history_file_name);
  }

  const Folder folder;
};

json totals(const json& report) {
  return {report.at("histories"), report.at("operations"), report.at("reached")};
}

TEST_F(Nightly, runs_the_same_histories_with_any_jobs_and_shards) {
  const json plain = json_of({"check", "--backend", "cpu", "--seed", "5", "--histories", "40"});
  EXPECT_EQ(totals(check({"--histories", "40", "--jobs", "1"})), totals(plain));
  EXPECT_EQ(totals(check({"--histories", "40", "--jobs", "3"})), totals(plain));
  for (const auto& [out, shards] : {std::pair("from-0", Arguments{"0/2", "1/2"}),
                                    std::pair("from-1", Arguments{"1/3", "2/3", "3/3"})}) {
    for (const std::string& shard : shards) check({"--histories", "40", "--shard", shard}, 0, out);
    EXPECT_EQ(totals(merge({folder.path(out)})), totals(plain)) << out;
  }
  EXPECT_NE(totals(check({"--histories", "40", "--seed", "6"})), totals(plain));
}

TEST_F(Nightly, keeps_what_is_new_and_replays_and_mutates_it) {
  const Arguments night = {"--histories", "30", "--jobs", "1", "--corpus", folder.path("corpus")};
  const json first = check(night).at("corpus");
  EXPECT_EQ(first.at("replayed"), 0);
  EXPECT_EQ(first.at("mutated"), 10);
  EXPECT_GT(first.at("added"), 10);
  EXPECT_EQ(first.at("added"), histories_in("corpus").size());
  const json second = check(night).at("corpus");
  EXPECT_EQ(second.at("replayed"), first.at("added"));
  // Its other histories are those of the first night.
  EXPECT_LE(second.at("added"), second.at("mutated"));
}

TEST_F(Nightly, finds_an_old_failure_again_from_the_corpus_alone) {
  const Arguments fault = {"--fault", "state-not-rolled-back", "--corpus", folder.path("corpus")};
  Arguments night = fault;
  night.insert(night.end(), {"--jobs", "1", "--histories", "150"});
  check(night, 1);
  night.back() = "1";
  EXPECT_THAT(check(night, 1).at("failures")[0].at("origin").get<std::string>(),
              HasSubstr("corpus/DATA-3-"));
}

TEST_F(Nightly, groups_failures_by_cause_and_goes_on) {
  const json report = check({"--fault", "ssm-release-check", "--histories", "30"}, 1);
  EXPECT_EQ(report.at("histories"), 30);
  ASSERT_EQ(report.at("failures").size(), 1);
  const json& failure = report.at("failures")[0];
  EXPECT_EQ(failure.at("cause"), "INDEX-3");
  EXPECT_GT(failure.at("count"), 5);
  EXPECT_EQ(failure.at("operations"), 3);
  EXPECT_EQ(json::parse(contents(folder.path("out/report.json"))), report);
  EXPECT_EQ(kvproof({"replay", failure.at("file"), "--fault", "ssm-release-check"}).status, 1);
}

TEST_F(Nightly, passes_with_a_known_failure_and_no_other) {
  const auto with_known = [&](const std::string& text) {
    return Arguments{
        "--fault", "ssm-release-check",      "--histories", "10",
        "--junit", folder.path("junit.xml"), "--known",     folder.write("known", text)};
  };
  EXPECT_EQ(
      check(with_known("\xEF\xBB\xBF# ours\r\n\r\n INDEX-3 # filed")).at("failures")[0]["known"],
      true);
  EXPECT_THAT(contents(folder.path("junit.xml")), HasSubstr("<skipped"));
  check(with_known("INDEX-2\n"), 1);
  EXPECT_THAT(contents(folder.path("junit.xml")), HasSubstr("<failure"));
  const Output misspelt = kvproof({"check", "--known", folder.write("known", "REQ-3\nINDX-3\n")});
  EXPECT_EQ(misspelt.status, 2);
  EXPECT_THAT(misspelt.notes, HasSubstr("known:2: expected a cause"));
}

TEST_F(Nightly, refuses_a_corpus_with_a_broken_history) {
  std::filesystem::create_directory(folder.path("corpus"));
  folder.write("corpus/mine.jsonl", contents("tests/histories/ssm-close.jsonl") + "{\"op\":");
  const Output output = kvproof({"check", "--backend", "cpu", "--corpus", folder.path("corpus"),
                                 "--out", folder.path("out")});
  EXPECT_EQ(output.status, 2);
  EXPECT_THAT(output.notes, HasSubstr("mine.jsonl:6"));
}

TEST_F(Nightly, merge_joins_failures_and_corpora) {
  int64_t count = 0;
  for (const std::string shard : {"0", "1"}) {
    count += check({"--fault", "ssm-release-check", "--histories", "24", "--shard", shard + "/2",
                    "--corpus", folder.path("night/corpus" + shard)},
                   1, "night/out" + shard)["failures"][0]["count"]
                 .get<int64_t>();
  }
  const json merged = merge({folder.path("night"), "--corpus", folder.path("all")}, 1);
  ASSERT_EQ(merged.at("failures").size(), 1);
  EXPECT_EQ(merged["failures"][0].at("count"), count);
  EXPECT_EQ(merged["failures"][0].at("history"), contents(merged["failures"][0].at("file")));
  const std::string picture = merged["failures"][0].at("picture");
  EXPECT_THAT(picture, testing::StartsWith(folder.path("merged")));
  EXPECT_THAT(contents(picture), HasSubstr(R"("invariant":"INDEX-3")"));
  for (const std::string& file : histories_in("night")) {
    EXPECT_EQ(contents(folder.path("all/") + std::filesystem::path(file).filename().string()),
              contents(file));
  }
}

TEST_F(Nightly, merge_does_not_pass_with_a_shard_missing_or_run_twice) {
  check({"--histories", "6", "--shard", "0/3"}, 0, "a");
  check({"--histories", "6", "--shard", "2/3"}, 0, "a");
  EXPECT_EQ(merge({folder.path("a"), folder.path("a")}, 3).at("problems"),
            json::array({"no report from 1 of the 3 shards: 1"}));
  check({"--histories", "9", "--shard", "0/3"}, 0, "b");
  const Output twice = kvproof({"merge", folder.path("a"), folder.path("b")});
  EXPECT_EQ(twice.status, 2);
  EXPECT_THAT(twice.notes, HasSubstr("would count its histories twice"));
  std::filesystem::create_directory(folder.path("empty"));
  EXPECT_EQ(kvproof({"merge", folder.path("empty")}).status, 2);
}

TEST_F(Nightly, merge_reads_a_report_of_version_1) {
  const std::string file = "tests/reports/report-of-version-1.json";
  json stored = json::parse(contents(file));
  json merged = merge({file}, 1);
  stored.erase("shard");
  stored["failures"][0].erase("file");
  merged["failures"][0].erase("file");
  merged["failures"][0].erase("picture");
  const json fields = stored.flatten();
  for (const auto& [path, value] : fields.items())
    EXPECT_EQ(merged.flatten().at(path), value) << path;
}

TEST_F(Nightly, merge_names_any_field_that_a_failure_lacks) {
  const json whole = json::parse(contents("tests/reports/report-of-version-1.json"));
  for (const auto& [key, value] : whole.at("failures").at(0).items()) {
    if (key == "file" || key == "picture") continue;
    json report = whole;
    report["failures"][0].erase(key);
    EXPECT_THAT(kvproof({"merge", folder.write("report.json", report.dump())}).notes,
                HasSubstr(key + ": is missing"));
  }
}

TEST_F(Nightly, does_not_pass_in_a_shard_that_has_no_history) {
  EXPECT_EQ(check({"--histories", "2", "--shard", "3/4"}, 3).at("problems"),
            json::array({"no history was run, so nothing was checked"}));
}

TEST_F(Nightly, merge_does_not_pass_an_old_report_of_no_history) {
  json old = json::parse(contents("tests/reports/report-of-version-1.json"));
  old["failures"] = old["problems"] = json::array();
  old["corpus"]["replayed"] = 0;
  merge({folder.write("report.json", old.dump())}, 0);
  old["histories"] = 0;
  merge({folder.write("report.json", old.dump())}, 3);
}

TEST_F(Nightly, keeps_the_failure_of_another_campaign_with_the_same_out) {
  check({"--fault", "ssm-release-check", "--histories", "10"}, 1);
  check({"--histories", "10"});
  const Output output = kvproof({"merge", folder.path("out"), "--out", folder.path("merged")});
  EXPECT_EQ(output.status, 2);
  EXPECT_THAT(output.notes, HasSubstr("kvproof with ssm-release-check"));

  check({"--fault", "ssm-release-check", "--histories", "10"}, 1, "same");
  check({"--fault", "ssm-release-check", "--histories", "10", "--seed", "2", "--known",
         folder.write("known", "INDEX-3")},
        0, "same");
  merge({folder.path("same")}, 1);
}

TEST_F(Nightly, replaces_its_own_earlier_report) {
  for (const char* seed : {"1", "2", "2"}) check({"--histories", "4", "--seed", seed});
  EXPECT_EQ(merge({folder.path("out")}).at("histories"), 4);
}

TEST_F(Nightly, merge_does_not_take_last_nights_shard_for_tonights) {
  for (const char* shard : {"0/2", "1/2"})
    check({"--histories", "4", "--seed", "1", "--shard", shard});
  check({"--histories", "4", "--seed", "2", "--shard", "0/2"});
  EXPECT_THAT(merge({folder.path("out")}, 3).at("problems"),
              testing::Contains("of seed 2, no report from 1 of the 2 shards: 1"));
}

TEST_F(Nightly, merge_tells_nights_without_a_seed_apart_by_their_time) {
  const std::string out = folder.path("out");
  for (const char* shard : {"0/2", "1/2"})
    json_of({"check", "--backend", "cpu", "--histories", "4", "--shard", shard, "--out", out});
  merge({out});
  json earlier = json::parse(contents(out + "/report-1-of-2.json"));
  earlier["run"]["started"] = earlier["run"]["started"].get<int64_t>() - 86'500;
  folder.write("out/report-1-of-2.json", earlier.dump());
  EXPECT_THAT(merge({out}, 3).at("problems")[0].get<std::string>(), HasSubstr("24 hours before"));
}

TEST_F(Nightly, merge_refuses_shards_with_different_settings) {
  check({"--histories", "4", "--shard", "0/2", "--preset", "hybrid"});
  for (const Arguments& other : {Arguments{"--preset", "tiny-full"},
                                 Arguments{"--preset", "hybrid", "--features", "none"}}) {
    Arguments flags = {"--histories", "4", "--shard", "1/2"};
    flags.insert(flags.end(), other.begin(), other.end());
    check(flags, 0, other.back());
    const Output output = kvproof({"merge", folder.path("out"), folder.path(other.back())});
    EXPECT_EQ(output.status, 2);
    EXPECT_THAT(output.notes, HasSubstr("has other settings"));
  }
}

TEST_F(Nightly, merge_quotes_the_flags_of_a_report) {
  json report = json::parse(contents("tests/reports/report-of-version-1.json"));
  report["failures"][0]["replay_flags"] = "--subject 'it'\\''s.py:A' ;rm $(x)";
  const Output output = kvproof(
      {"merge", folder.write("report.json", report.dump()), "--out", folder.path("merged")});
  EXPECT_THAT(output.results, HasSubstr(".jsonl --subject 'it'\\''s.py:A' ';rm' '$(x)'\n"));
}

TEST(Mutants, repeat_and_differ_from_their_parent) {
  for (uint64_t index = 0; index < 50; ++index) {
    const properties::History parent = properties::generate_history(1, index, {});
    const properties::History mutant = properties::mutant_of(parent, 2, index, {});
    EXPECT_EQ(validate(mutant.config).message(), "");
    EXPECT_FALSE(mutant == parent);
    EXPECT_TRUE(mutant == properties::mutant_of(parent, 2, index, {}));
  }
}

TEST(Junit, keeps_any_text_as_text) {
  const std::string markup = "</failure>]]><a b='c' d=\"e\">&amp;";
  const search::Report report{.subject = markup,
                              .findings = {{.failure = {markup}, .text = markup + "\x1b\xff\n"}}};
  pugi::xml_document document;
  ASSERT_TRUE(document.load_string(to_junit(report).c_str()));
  const pugi::xml_node failure = document.select_node("//failure").node();
  EXPECT_EQ(failure.parent().attribute("name").value(), markup);
  EXPECT_EQ(failure.parent().attribute("classname").value(), markup);
  EXPECT_THAT(failure.text().get(), testing::StartsWith(markup + "\\x1b\uFFFD\n"));
  EXPECT_TRUE(document.select_nodes("//a").empty());
}

}  // namespace
}  // namespace kvproof::tests
