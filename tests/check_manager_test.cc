#include <unistd.h>

#include "properties/manager/declaration.h"
#include "properties/manager/generator.h"
#include "properties/manager/history_file.h"
#include "tests/own_manager.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using managers::Report;
using testing::Contains;
using testing::Key;

// A full group and a window with sinks in one pool, and states in another.
Config hybrid(int32_t draft_tokens, bool partial_reuse) {
  const GroupConfig full{.name = "full", .page_tokens = 4, .latent_bytes = 4};
  GroupConfig window = full;
  window.name = "window";
  window.kind = GroupKind::kWindow;
  window.window_tokens = 6;
  window.sink_tokens = 2;
  return {.block_tokens = 4,
          .draft_tokens = draft_tokens,
          .pools = {{.stride_bytes = {16}}, {.stride_bytes = {16}}},
          .groups = {full,
                     window,
                     {.name = "ssm", .kind = GroupKind::kSsm, .pool = 1, .state_bytes = 4}},
          .partial_reuse = partial_reuse};
}

template <class Adapter = OwnManager>
Report check(const Config& config, managers::Options options = {.out = ""}) {
  options.operations = 6000;
  return check_manager(
      [&](const managers::Limits& limits) { return std::make_unique<Adapter>(config, limits); },
      options);
}

TEST(CheckManager, passes_our_own_with_drafts_and_forks) {
  const Report report = check(hybrid(2, false));
  EXPECT_TRUE(report.passed()) << report.text;
  EXPECT_GE(report.operations, 6000);
  for (const char* situation : {"a prefix is hit", "a request is forked", "a draft is rejected",
                                "a window leaves a block", "a block is given a new use"}) {
    EXPECT_THAT(report.reached, Contains(Key(situation)));
  }
}

TEST(CheckManager, passes_our_own_with_partial_reuse) {
  const Report report = check(hybrid(0, true));
  EXPECT_TRUE(report.passed()) << report.text;
  EXPECT_THAT(report.reached, Contains(Key("a hit ends inside a block")));
}

struct LosesItsSinks : OwnManager {
  using OwnManager::OwnManager;
  std::vector<std::vector<int32_t>> tables(const Request& request) override {
    auto tables = OwnManager::tables(request);
    if (request.computed_tokens > 12) tables[1][0] = tables[1].back();
    return tables;
  }
};

TEST(CheckManager, saves_a_failure_that_replays) {
  const Folder folder;
  const Report found = check<LosesItsSinks>(hybrid(0, false), {.out = folder.path()});
  EXPECT_EQ(found.rule, "MGR-4");
  EXPECT_THAT(found.text, HasSubstr("r0, group \"window\", position 0, table column 0"));
  EXPECT_LE(managers::read_history_file(found.file).operations.size(), 4);
  EXPECT_EQ(check<LosesItsSinks>(hybrid(0, false), {.replay = found.file}).rule, "MGR-4");
  EXPECT_TRUE(check(hybrid(0, false), {.replay = found.file}).passed());
  EXPECT_THAT(kvproof({"replay", found.file}).notes, HasSubstr("give it to check_manager"));
}

TEST(CheckManager, prints_a_history_that_it_cannot_save) {
  const Folder folder;
  const Report found = check<LosesItsSinks>(hybrid(0, false), {.out = folder.write("file", "")});
  EXPECT_EQ(found.file, "");
  EXPECT_THAT(found.text, testing::AllOf(HasSubstr("cannot write"), HasSubstr("\"arrive\"")));
}

struct Throws : OwnManager {
  using OwnManager::OwnManager;
  bool fork(const Request& /*parent*/, const Request& /*child*/) override {
    throw std::out_of_range("no such row");
  }
};

TEST(CheckManager, takes_an_exception_for_a_failure) {
  const Report found = check<Throws>(hybrid(0, false));
  EXPECT_EQ(found.rule, "MGR-10");
  EXPECT_THAT(found.text, HasSubstr("fork(r0): no such row"));
}

struct RefusesLongContexts : OwnManager {
  using OwnManager::OwnManager;
  bool extend(const Request& request, int32_t end) override {
    return end <= 512 && OwnManager::extend(request, end);
  }
};

TEST(CheckManager, does_not_pass_without_reaching_the_size_that_is_asked_for) {
  const Report report =
      check<RefusesLongContexts>(hybrid(0, false), {.context_tokens = 1000, .out = ""});
  EXPECT_FALSE(report.passed());
  EXPECT_EQ(report.rule, "");
  EXPECT_THAT(report.text, HasSubstr("context_tokens of 1,000 was asked for, but only"));
}

TEST(CheckManager, refuses_a_declaration_whose_calls_the_adapter_lacks) {
  struct DeclaresRewinds : OwnManager {
    using OwnManager::OwnManager;
    managers::Declaration declaration() const override {
      managers::Declaration declaration = OwnManager::declaration();
      declaration.rewinds = true;
      return declaration;
    }
  };
  EXPECT_THAT([] { check<DeclaresRewinds>(hybrid(0, false)); },
              testing::ThrowsMessage<std::invalid_argument>(HasSubstr("derives from Rewinder")));
}

// Sends each finished prompt to another engine, but keeps none of its blocks until that is done.
struct SendsFreedBlocks : OwnManager, managers::Connector {
  using OwnManager::OwnManager;
  managers::Declaration declaration() const override {
    managers::Declaration declaration = OwnManager::declaration();
    declaration.transfers = true;
    return declaration;
  }
  void free(const Request& request, managers::Ending ending) override {
    if (ending == managers::Ending::kFinished) {
      started.push_back({.id = request.id,
                         .sources = {tables(request)[0][0]},
                         .destinations = {0},
                         .destination_pool = managers::kRemotePool,
                         .request = request.id,
                         .tokens = request.prompt_tokens});
    }
    OwnManager::free(request, ending);
  }
  std::vector<managers::Transfer> transfers() override { return std::exchange(started, {}); }
  void transferred(int64_t /*id*/, bool /*succeeded*/) override {}

  std::vector<managers::Transfer> started;
};

TEST(CheckManager, judges_what_a_connector_sends) {
  const Report found = check<SendsFreedBlocks>(hybrid(0, false));
  EXPECT_EQ(found.rule, "MGR-12") << found.text;
}

struct AbortsInFork : OwnManager {
  using OwnManager::OwnManager;
  bool fork(const Request& /*parent*/, const Request& /*child*/) override { std::abort(); }
};

struct HangsInFork : OwnManager {
  using OwnManager::OwnManager;
  bool fork(const Request& /*parent*/, const Request& /*child*/) override { return pause() == 0; }
};

TEST(CheckManager, shrinks_a_crash_in_a_worker) {
  const Folder folder;
  const Report found = check<AbortsInFork>(
      hybrid(0, false), {.out = folder.path(), .timeout = std::chrono::seconds(60)});
  EXPECT_EQ(found.rule, "MGR-10");
  EXPECT_THAT(found.text, testing::ContainsRegex("fork.*Aborted\n +in .*AbortsInFork::fork"));
  EXPECT_LE(managers::read_history_file(found.file).operations.size(), 4);
}

TEST(CheckManager, says_where_a_worker_hangs) {
  const Report found = check<HangsInFork>(
      hybrid(0, false), {.shrink_time = {}, .out = "", .timeout = std::chrono::seconds(1)});
  EXPECT_THAT(found.text, HasSubstr("fork(): it did not return within 1 s"));
  EXPECT_THAT(found.text, HasSubstr("HangsInFork::fork"));
}

TEST(CheckManager, reads_back_every_history_that_it_writes) {
  managers::Declaration declaration =
      managers::completed(OwnManager(hybrid(2, false), managers::kFirstLimits).declaration());
  declaration.images = declaration.rewinds = declaration.remote = true;
  declaration.transfers = declaration.transfers_fail = true;
  for (uint64_t index = 0; index < 30; ++index) {
    const managers::History history = random_history(declaration, 1, index);
    EXPECT_TRUE(managers::read_history_text(to_json_lines(history)) == history) << index;
  }
}

}  // namespace
}  // namespace kvproof::tests
