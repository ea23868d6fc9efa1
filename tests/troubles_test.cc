// A crash, a hang or an exception in kvproof's own cache is a failure like any other.
#include <unistd.h>

#include <csignal>

#include "impl/manager_subject.h"
#include "properties/cache/domain.h"
#include "properties/histories/history_file.h"
#include "properties/search/search.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

// Goes wrong on a resize to 7 tokens that is not refused.
template <void (*kTrouble)()>
struct Troubled final : impl::ManagerSubject<impl::SoundRules> {
  using ManagerSubject::ManagerSubject;

  Result apply(const Operation& operation) override {
    const Result result = ManagerSubject::apply(operation);
    const auto* resize = std::get_if<Resize>(&operation);
    if (resize != nullptr && resize->capacity_tokens == 7 && result.ok()) kTrouble();
    return result;
  }
};

class Troubles : public testing::Test {
 protected:
  template <void (*kTrouble)()>
  search::Finding shrunk(bool keeps_going, search::Seconds timeout = search::Seconds(60)) const {
    search::Job job = search::Job::sandboxed(
        properties::cache_domain({.implementation = properties::with_manager<Troubled<kTrouble>>(),
                                  .layout = preset("tiny-full"),
                                  .features = {{}}}));
    const search::Report report = search::run({.seed = 1,
                                               .histories = 12,
                                               .keeps_going = keeps_going,
                                               .timeout = timeout,
                                               .shrink_time = search::Seconds(600),
                                               .out = folder_.path()},
                                              std::span(&job, 1))
                                      .report;
    EXPECT_THAT(report.problems, testing::IsEmpty());
    EXPECT_EQ(report.findings.size(), 1);
    const search::Finding& finding = report.findings.at(0);
    EXPECT_TRUE((properties::read_history_file(finding.file).operations ==
                 std::vector<Operation>{Create{kA}, Resume{kA}, Resize{kA, 7}}));
    if (keeps_going) {
      EXPECT_EQ(report.histories, 12);
      EXPECT_THAT(contents(finding.picture), HasSubstr(R"("result":"no result")"));
    }
    return finding;
  }

 private:
  Folder folder_;
};

void be_killed() { std::raise(SIGKILL); }
[[gnu::noinline]] void abort_here() { std::abort(); }
[[gnu::noinline]] void wait_for_ever() {
  while (pause() != 0) {
  }
}
void throw_error() { throw std::runtime_error("no"); }

TEST_F(Troubles, a_crash_shrinks) {
  EXPECT_EQ(shrunk<be_killed>(true).failure.cause(), "RUN-1: Killed");
}

TEST_F(Troubles, a_crash_in_a_plain_check_shrinks_and_says_where) {
  EXPECT_THAT(shrunk<abort_here>(false).failure.place, HasSubstr("abort_here"));
}

TEST_F(Troubles, a_hang_shrinks_and_says_where) {
  const search::Finding finding = shrunk<wait_for_ever>(true, search::Seconds(1));
  EXPECT_EQ(finding.failure.cause(), "RUN-1: hang");
  EXPECT_THAT(finding.text, testing::AllOf(HasSubstr("at operation 3 of 3"),
                                           HasSubstr("within 1 s"), HasSubstr("wait_for_ever")));
}

TEST_F(Troubles, an_exception_shrinks) {
  EXPECT_EQ(shrunk<throw_error>(true).failure.cause(), "RUN-1: exception");
}

}  // namespace
}  // namespace kvproof::tests
