// The specification says what the code does.
#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "cli/spec/entries.h"
#include "proofs/obligations.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

TEST(Specification, page_is_not_stale) {
  EXPECT_TRUE(contents("docs/invariants.md") == kvproof({"invariants", "--markdown"}).results)
      << "run: scripts/run invariants --markdown > docs/invariants.md";
}

TEST(Specification, names_functions_and_obligations_that_exist) {
  for (const spec::Entry& entry : spec::entries()) {
    SCOPED_TRACE(entry.id);
    EXPECT_TRUE(contents(entry.source.file).find(absl::StrCat(entry.source.function, "(")) !=
                std::string::npos);
    for (const std::string& id : entry.obligations())
      EXPECT_EQ(std::ranges::count(proofs::obligations(), id, &proofs::Obligation::id), 1) << id;
    EXPECT_STRNE(entry.explanation.example, "");
  }
}

TEST(Specification, prints_one_invariant_with_a_history_that_breaks_it) {
  const Output output = kvproof({"invariants", "index-3"});
  EXPECT_THAT(output.results, testing::StartsWith("INDEX-3  releasing a lock"));
  EXPECT_THAT(output.results, HasSubstr("3  close r0"));
  const Folder folder;
  const nlohmann::json one = json_of({"invariants", "INDEX-3"}).at("invariants").at(0);
  const std::string file = folder.write("history", one.at("history"));
  EXPECT_EQ(
      json_of({"replay", file, "--fault", "ssm-release-check"}, 1)["failures"][0]["invariant"],
      "INDEX-3");
  EXPECT_THAT(kvproof({"invariants", "MGR-3"}).results, HasSubstr("A violation: Blocks of 4."));
}

TEST(Specification, suggests_an_id) {
  const Output output = kvproof({"invariants", "INDX-3"});
  EXPECT_EQ(output.status, 2);
  EXPECT_THAT(output.notes, HasSubstr("did you mean \"INDEX-3\"?"));
}

}  // namespace
}  // namespace kvproof::tests
