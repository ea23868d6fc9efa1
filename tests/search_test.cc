// The search itself, on a domain whose cases are lists of numbers.
#include "properties/search/search.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <sstream>
#include <thread>

#include "properties/search/corpus.h"
#include "properties/search/progress.h"
#include "properties/search/whereabouts.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using search::Failure;
using search::Seconds;
using Numbers = std::vector<int32_t>;
// Says where a number fails, if it does.
using Judge = std::function<std::optional<std::string>(int32_t)>;

class NumberDomain final : public search::Domain<Numbers> {
 public:
  explicit NumberDomain(Judge judge, int32_t most_together = 1)
      : Domain({.subject = "numbers", .trouble_rule = "RUN-1"}),
        judge_(std::move(judge)),
        most_together_(most_together) {}

  search::Profile load() override {
    return {.backend = "none", .device = "none", .most_together = most_together_};
  }
  search::Aims aims() const override { return {.situations = {"even", "negative"}}; }

  // Case 3 is 30 to 39.
  Numbers generate(uint64_t /*seed*/, int64_t index) override {
    Numbers numbers;
    while (numbers.size() < 10)
      numbers.push_back(static_cast<int32_t>(10 * index + numbers.size()));
    return numbers;
  }
  Numbers mutate(Numbers parent, uint64_t /*seed*/, int64_t /*index*/) const override {
    return parent;
  }

  search::Verdict run(const Numbers& numbers, const search::Trial& /*trial*/) override {
    search::Verdict verdict;
    for (const int32_t number : numbers) {
      search::note_operation(++verdict.operations);
      if (number % 2 == 0) ++verdict.reached["even"];
      if (const std::optional<std::string> place = judge_(number)) {
        verdict.failure = {"DATA-1", "", verdict.operations, *place};
        break;
      }
      verdict.has_checked = true;
    }
    return verdict;
  }

  Numbers up_to(Numbers numbers, const Failure& failure) const override {
    numbers.resize(failure.operations);
    return numbers;
  }
  Numbers shrink(Numbers numbers, const search::FailsAfter<Numbers>& fails_after,
                 const search::HasTime& /*has_time*/) const override {
    // The first candidate fails too, but with some judges in another place.
    for (const Numbers& candidate : {Numbers{7}, Numbers{numbers.back()}}) {
      if (fails_after(candidate)) return candidate;
    }
    return numbers;
  }

  Numbers read(std::string_view text, const std::string& /*name*/) const override {
    std::istringstream words{std::string(text)};
    return {std::istream_iterator<int32_t>(words), {}};
  }
  std::string write(const Numbers& numbers) const override { return absl::StrJoin(numbers, " "); }
  std::string describe(const Numbers& /*numbers*/, const Failure& /*failure*/,
                       const search::Provenance& /*provenance*/) const override {
    return "it fails\n";
  }
  std::string outline(std::string_view /*text*/, const std::optional<Failure>& /*failure*/,
                      const std::string& /*title*/) const override {
    return "";
  }

 private:
  Judge judge_;
  int32_t most_together_;
};

search::Report search_numbers(const Judge& judge, const search::Plan& plan,
                              bool is_isolated = false, int32_t most_together = 1) {
  const auto domain = std::make_shared<NumberDomain>(judge, most_together);
  search::Job job = is_isolated ? search::Job::sandboxed(domain) : search::Job(domain);
  auto [report, error] = search::run(plan, std::span(&job, 1));
  if (error) std::rethrow_exception(error);
  return report;
}

std::optional<std::string> two_bugs(int32_t number) {
  if (number == 7) return "low";
  return number == 35 ? std::optional<std::string>("high") : std::nullopt;
}

search::KnownFailures knowing(const std::string& line) { return search::KnownFailures({line}); }

TEST(Search, keeps_two_places_of_one_rule_apart_while_it_shrinks) {
  const search::Report report = search_numbers(two_bugs, {.histories = 5, .keeps_going = true});
  ASSERT_EQ(report.findings.size(), 2);
  EXPECT_EQ(report.findings[1].failure.name(), "DATA-1 @ high");
  EXPECT_EQ(report.findings[1].history, "35");
}

TEST(Search, takes_a_known_line_for_one_place_or_for_all) {
  search::Plan plan{.histories = 5, .keeps_going = true, .known = knowing("DATA-1 @ low")};
  EXPECT_EQ(search_numbers(two_bugs, plan).new_finding()->history, "35");
  plan.known = knowing("DATA-1");
  const search::Report report = search_numbers(two_bugs, plan);
  EXPECT_EQ(report.new_finding(), nullptr);
  EXPECT_THAT(report.problems, testing::IsEmpty());
  EXPECT_THAT(plan.known.notes_on(report), ElementsAre(HasSubstr("covers 2 findings")));
}

TEST(Search, does_not_pass_if_every_case_starts_with_a_known_failure) {
  const search::Report report =
      search_numbers([](int32_t) { return ""; },
                     {.histories = 5, .keeps_going = true, .known = knowing("DATA-1")});
  EXPECT_THAT(report.problems, ElementsAre(HasSubstr("nothing was shown to hold")));
}

TEST(Search, lists_a_situation_that_applies_and_was_not_reached) {
  const search::Report report =
      search_numbers([](int32_t) { return std::nullopt; }, {.histories = 2});
  EXPECT_EQ(report.reached, (search::Counts{{"even", 10}, {"negative", 0}}));
}

TEST(Search, saves_a_failure_before_it_is_shrunk_and_keeps_only_the_result) {
  const Folder folder;
  const auto saved = [&] {
    std::vector<std::string> texts =
        search::files_below(folder.path(), search::is_history_file_name);
    std::ranges::transform(texts, texts.begin(), contents);
    return texts;
  };
  std::vector<std::string> while_shrinking;
  const auto judge = [&](int32_t number) {
    while_shrinking = saved();
    return two_bugs(number);
  };
  search_numbers(judge, {.histories = 1, .out = folder.path()});
  EXPECT_THAT(while_shrinking, ElementsAre("0 1 2 3 4 5 6 7"));
  EXPECT_THAT(saved(), ElementsAre("7"));
}

TEST(Search, says_if_a_failure_does_not_repeat) {
  bool has_failed = false;
  const auto flaky = [&](int32_t) {
    return std::exchange(has_failed, true) ? std::nullopt : std::optional<std::string>("");
  };
  EXPECT_THAT(search_numbers(flaky, {.histories = 1}).findings.at(0).text,
              HasSubstr("it did not fail like this when it was run again"));
}

TEST(Search, takes_a_long_case_that_makes_progress_for_no_hang) {
  const auto slow = [](int32_t) {
    std::this_thread::sleep_for(Seconds(0.15));
    return std::nullopt;
  };
  EXPECT_EQ(search_numbers(slow, {.histories = 1, .timeout = Seconds(1)}, true).checked, 1);
}

TEST(Batches, end_where_single_cases_would_and_lose_none_behind_a_failure) {
  const search::Report budgeted =
      search_numbers([](int32_t) { return std::nullopt; }, {.operations = 125}, true, 16);
  EXPECT_EQ(budgeted.operations, 130);
  EXPECT_EQ(budgeted.reached.at("even"), 65);
  const search::Report all =
      search_numbers(two_bugs, {.histories = 40, .keeps_going = true}, true, 16);
  EXPECT_EQ(all.histories, 40);
  EXPECT_EQ(all.findings.size(), 2);
}

TEST(Batches, blame_a_crash_on_the_case_that_crashes_alone) {
  const auto crashes = [](int32_t number) {
    if (number == 123) std::abort();
    return std::nullopt;
  };
  const search::Report report = search_numbers(crashes, {.histories = 40}, true, 16);
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].history, "123");
}

TEST(Batches, do_not_pass_if_their_cases_crash_only_together) {
  // A new worker counts from zero, and runs only the batch's cases.
  const auto wears_out = [numbers = 0](int32_t) mutable {
    if (++numbers == 200) std::abort();
    return std::nullopt;
  };
  const search::Report report = search_numbers(wears_out, {.histories = 21}, true, 16);
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_THAT(report.findings[0].failure.detail, HasSubstr("ran together"));
}

TEST(Batches, keep_a_failure_that_lies_behind_a_case_for_which_there_was_no_time) {
  std::vector<search::Trial> trials(4);
  for (int64_t index = 0; index < 4; ++index) trials[index].index = index;
  trials[1].time_left = Seconds(0);
  const auto verdicts =
      search::share_out(trials, 2, 2, [](int32_t, std::span<const search::Trial> some) {
        search::Verdict verdict{.operations = some[0].index.value()};
        if (verdict.operations == 3) verdict.failure = {"DATA-1"};
        return std::vector{verdict};
      });
  ASSERT_EQ(verdicts.size(), 4);
  EXPECT_EQ(verdicts[1].operations, 1);
  EXPECT_TRUE(verdicts[3].failure);
}

TEST(Progress, gives_a_log_whole_lines) {
  std::ostringstream log;
  search::Progress progress(&log, false, Seconds(0.01));
  while (log.str().empty()) progress.show("7 cases");
  progress.erase();
  EXPECT_THAT(log.str(), testing::MatchesRegex(" +[0-9]+ s  7 cases\n"));
}

TEST(Progress, rewrites_one_line_of_a_terminal_and_erases_it) {
  std::ostringstream terminal;
  search::Progress progress(&terminal);
  while (terminal.str().empty()) progress.show("7 cases");
  progress.erase();
  EXPECT_THAT(terminal.str(), testing::MatchesRegex("\r +[0-9]+ s  7 cases\x1b.K\r\x1b.K"));
}

}  // namespace
}  // namespace kvproof::tests
