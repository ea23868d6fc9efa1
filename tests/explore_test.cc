// The explorer: that it finds bugs, by a shortest history, and that its reductions lose no state.
#include <absl/strings/str_cat.h>

#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "base/words.h"
#include "impl/manager_subject.h"
#include "model/blocks.h"
#include "properties/cache/explorer/alphabet.h"
#include "properties/cache/explorer/built_in_spaces.h"
#include "properties/cache/explorer/explorer.h"
#include "properties/cache/explorer/state_key.h"
#include "properties/faults/faults.h"
#include "properties/histories/presets.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using explorer::Ending;
using explorer::Explored;
using explorer::Space;
using explorer::state_key;
using nlohmann::json;
using properties::History;
using properties::with_manager;
using SoundManager = impl::ManagerSubject<impl::SoundRules>;

Space default_space(const std::string& name) {
  for (const Space& space : explorer::default_spaces()) {
    if (space.name == name) return space;
  }
  throw std::out_of_range(name);
}

Space cut(const std::string& name, int32_t requests, int32_t length, int32_t blocks,
          int32_t token_values) {
  Space space = default_space(name);
  space.config.max_requests = requests;
  space.config.max_model_len = length;
  space.config.pools[0].num_blocks = blocks;
  space.token_values = token_values;
  return space;
}

const properties::Implementation& fault(const char* name) {
  return properties::find_fault(name)->implementation;
}

model::Cache model_after(const History& history) {
  model::Cache cache{history.config};
  for (const Operation& operation : history.operations) {
    cache = model::apply(std::move(cache), operation).cache;
  }
  return cache;
}

std::vector<History> ways_to_all_states(const Space& space) {
  std::vector<History> ways = {{space.config}};
  const Explored explored = explorer::explore(
      {.spaces = {space}, .visit = [&](const History& way) { ways.push_back(way); }});
  EXPECT_EQ(explored.ending, Ending::kComplete);
  EXPECT_EQ(explored.spaces[0].states, std::ssize(ways));
  return ways;
}

// Calls `visit(operation, transition)` for the whole alphabet.
template <class Visit>
void for_each_transition(const std::vector<explorer::Letter>& alphabet, const model::Cache& cache,
                         Visit visit) {
  for (const explorer::Letter& letter : alphabet) {
    if (explorer::is_within_bounds(cache, letter.operation)) {
      visit(letter.operation, model::apply(cache, letter.operation));
    }
  }
}

TEST(Explore, finds_the_founding_faults_of_the_manager_and_saves_histories_that_replay) {
  const Folder folder;
  for (const auto& [name, invariant, operations] :
       {std::tuple("ssm-release-check", "INDEX-3", 3), std::tuple("eager-prune", "TREE-2", 6),
        std::tuple("no-reattach", "TREE-3", 6), std::tuple("stop-without-cleanup", "REQ-3", 5)}) {
    SCOPED_TRACE(name);
    const json report = json_of({"explore", "--fault", name, "--out", folder.path()}, 1);
    EXPECT_EQ(report.at("complete"), false);
    ASSERT_EQ(report.at("failures").size(), 1);
    json failure = report.at("failures")[0];
    EXPECT_EQ(failure.at("invariant"), invariant);
    EXPECT_EQ(failure.at("operations"), operations);
    EXPECT_EQ(failure.erase("bounds"), 1);
    const std::string file = failure.at("file");
    EXPECT_EQ(json_of({"replay", file, "--backend", "cpu", "--fault", name}, 1).at("failures")[0],
              failure);
    EXPECT_EQ(kvproof({"replay", file, "--backend", "cpu"}).status, 0);
  }
}

TEST(Explore, finds_wrong_data_although_a_state_says_nothing_of_memory) {
  for (const auto& [name, space, invariant] :
       {std::tuple("state-not-rolled-back", "ssm-drafts", "DATA-3"),
        std::tuple("offload-without-entries", "pooled", "DATA-2")}) {
    const Explored explored =
        explorer::explore({.spaces = {default_space(space)}, .implementation = fault(name)});
    ASSERT_EQ(explored.ending, Ending::kFailure) << name;
    EXPECT_EQ(explored.counterexample->failure.rule, invariant);
  }
}

// Of all histories that go on from this one with up to `more` operations that are not refused,
// whether any fails. No state is merged with another.
bool can_fail(const std::vector<explorer::Letter>& alphabet, History history, int64_t more,
              const properties::Implementation& implementation, kernels::Device& device) {
  bool fails = check_history(history, implementation, device).failure.has_value();
  if (fails || more == 0) return fails;
  for_each_transition(alphabet, model_after(history), [&](const Operation& next, const auto& to) {
    if (fails || !to.result.ok() || std::holds_alternative<Probe>(next)) return;
    history.operations.push_back(next);
    fails = can_fail(alphabet, history, more - 1, implementation, device);
    history.operations.pop_back();
  });
  return fails;
}

TEST(Explore, no_history_is_shorter_than_the_failing_one) {
  const auto device = kernels::open_device(kernels::Backend::kCpu);
  for (const auto& [name, space] :
       {std::pair("stop-without-cleanup", cut("window", 1, 2, 2, 1)),
        std::pair("no-reattach", cut("ssm", 1, 2, 2, 1)),
        std::pair("state-not-rolled-back", cut("ssm-drafts", 1, 2, 2, 1))}) {
    const Explored explored = explorer::explore({.spaces = {space}, .implementation = fault(name)});
    ASSERT_TRUE(explored.counterexample) << name;
    const History& history = explored.counterexample->history;
    EXPECT_TRUE(check_history(history, fault(name), *device).failure) << name;
    EXPECT_FALSE(can_fail(alphabet_of(space), {history.config}, std::ssize(history.operations) - 1,
                          fault(name), *device))
        << name;
  }
}

TEST(Explore, reports_the_shortest_failure_of_all_spaces) {
  const auto length = [](const std::vector<Space>& spaces) {
    const Explored explored =
        explorer::explore({.spaces = spaces, .implementation = fault("no-reattach")});
    return std::pair(explored.counterexample.value().failure.operations, explored.failed_space);
  };
  const Space sooner = cut("ssm", 1, 2, 2, 1);
  const Space later = cut("window", 1, 4, 3, 1);
  ASSERT_GT(length({later}).first, length({sooner}).first);
  EXPECT_EQ(length({later, sooner}), std::pair(length({sooner}).first, size_t{1}));
}

// The model's state with every id and token as it is. Clocks never repeat, so only their order
// can count.
std::string unreduced_key(const model::Cache& cache) {
  std::string key;
  const auto put = [&](auto... values) { (absl::StrAppend(&key, values, " "), ...); };
  const auto words = [](const Tokens& tokens) { return properties::words(tokens); };
  std::map<int64_t, int64_t> suspended;
  for (const auto& [id, request] : cache.requests) {
    put("r", id.value, request.priority, words(request.history), words(request.drafts),
        request.committed_tokens, request.capacity_tokens, +request.active, +request.committing,
        +request.has_resumed, static_cast<int>(request.leaving));
    for (const auto& [at, block] : request.blocks) {
      put(at.ordinal.value, at.group, at.beside, block.value);
    }
    for (const auto& [at, steps] : request.readers) put("readers", steps);
    if (!request.active) suspended[request.suspended_at] = id.value;
  }
  for (const auto& [since, id] : suspended) put("suspended", id);
  std::map<int64_t, int32_t> released;
  for (const auto& [at, published] : cache.published) {
    put(words(at.prefix.tokens), at.group, published.block.value, published.priority);
    const Tier tier = model::tier_of(cache.config, at.group, published.block);
    if (std::ranges::count(model::named_by_requests(cache, 0, tier), published.block) > 0) continue;
    released[published.released_at] = published.block.value;
  }
  for (const auto& [when, block] : released) put("released", block);
  for (const auto& rows : cache.unsettled_steps) put(properties::words(Operation(Step{rows})));
  put(cache.allocations_before_failure.value_or(-1));
  return key;
}

// By key, what can happen next. All states with one key must agree on it, or the key is too coarse.
using Futures = std::map<std::string, std::set<std::string>>;

int64_t search_unreduced(const Space& space, Futures& futures) {
  const std::vector<explorer::Letter> alphabet = alphabet_of(space);
  std::deque<model::Cache> waiting = {{space.config}};
  std::set<std::string> seen = {unreduced_key(waiting[0])};
  int64_t disagreements = 0;
  for (; !waiting.empty(); waiting.pop_front()) {
    const model::Cache& cache = waiting.front();
    std::set<std::string> future;
    for_each_transition(alphabet, cache, [&](const Operation& operation, const auto& next) {
      if (std::holds_alternative<Probe>(operation)) return;
      if (next.result.outcome == Outcome::kBrokenPrecondition) return;
      future.insert(absl::StrCat(operation.index(), " ", static_cast<int>(next.result.outcome), " ",
                                 state_key(next.cache, {})));
      if (seen.insert(unreduced_key(next.cache)).second) waiting.push_back(next.cache);
    });
    disagreements += futures.try_emplace(state_key(cache, {}), future).first->second != future;
  }
  EXPECT_EQ(disagreements, 0);
  return std::ssize(seen);
}

TEST(Explore, reaches_the_states_of_a_search_without_symmetry) {
  Space forks = cut("full", 2, 1, 2, 2);
  forks.extras.forks = true;
  for (const Space& space :
       {forks, cut("window", 1, 3, 2, 2), cut("crowded", 3, 1, 1, 1), cut("host", 2, 1, 1, 2),
        cut("ssm-drafts", 1, 2, 3, 2), cut("partial", 1, 2, 2, 2), cut("overlap", 2, 1, 2, 1),
        cut("policy", 1, 1, 2, 2)}) {
    SCOPED_TRACE(space.name);
    Futures futures;
    const int64_t unreduced = search_unreduced(space, futures);
    std::set<std::string> expected;
    for (const auto& [key, future] : futures) expected.insert(key);
    std::set<std::string> found;
    for (const History& way : ways_to_all_states(space)) {
      found.insert(state_key(model_after(way), {}));
    }
    EXPECT_TRUE(found == expected) << found.size() << " keys, not " << expected.size();
    EXPECT_LT(found.size(), unreduced);
  }
}

// Reads from the manager's own nodes what the explorer infers from its events.
struct OpenManager final : SoundManager {
  using SoundManager::SoundManager;

  explorer::Orphans orphans(const model::Cache& cache) {
    const impl::RadixTree& tree = state().store.tree();
    explorer::Orphans found;
    for (const auto& [id, request] : cache.requests) {
      impl::NodeId node = state().requests[state().rows.at(id.value)].cursor;
      if (node == impl::kNoNode || tree[node].attached) continue;
      while (!tree[tree[node].parent].attached) node = tree[node].parent;
      if (tree.find_child(tree[node].parent, tree.tokens(node)) == impl::kNoNode) continue;
      found[id] = Ordinal{tree[node].ordinal};
    }
    return found;
  }
};

TEST(Explore, tells_a_request_on_a_pruned_node_from_one_on_its_successor) {
  Space space = cut("ssm", 2, 2, 3, 1);
  space.extras.forks = true;
  const auto key_after = [](const History& history, const model::Cache& cache) {
    OpenManager manager(history.config);
    for (const Operation& operation : history.operations) manager.apply(operation);
    return state_key(cache, manager.orphans(cache));
  };
  const std::vector<History> ways = ways_to_all_states(space);
  std::set<std::string> keys;
  std::set<std::string> keys_of_model;
  for (const History& way : ways) {
    keys.insert(key_after(way, model_after(way)));
    keys_of_model.insert(state_key(model_after(way), {}));
  }
  EXPECT_EQ(keys.size(), ways.size());
  EXPECT_LT(keys_of_model.size(), keys.size());
  const std::vector<explorer::Letter> alphabet = alphabet_of(space);
  int64_t missed = 0;
  for (History way : ways) {
    for_each_transition(alphabet, model_after(way), [&](const Operation& next, const auto& to) {
      if (!to.result.ok() || std::holds_alternative<Probe>(next)) return;
      way.operations.push_back(next);
      missed += keys.contains(key_after(way, to.cache)) ? 0 : 1;
      way.operations.pop_back();
    });
  }
  EXPECT_EQ(missed, 0);
}

// A commit that is refused stops the request all the same.
struct StopsOnRefusal final : SoundManager {
  using SoundManager::SoundManager;

  Result apply(const Operation& operation) override {
    const Result result = SoundManager::apply(operation);
    const auto* commit = std::get_if<Commit>(&operation);
    if (commit != nullptr && commit->final) SoundManager::apply(StopCommitting{commit->request});
    return result;
  }
};

// One refusal spoils the answer to a later probe, and no view shows it.
struct RemembersRefusal final : SoundManager {
  using SoundManager::SoundManager;

  Result apply(const Operation& operation) override {
    const Result result = SoundManager::apply(operation);
    is_spoilt |= !result.ok();
    return is_spoilt && std::holds_alternative<Probe>(operation) ? Result::hit(1) : result;
  }

  bool is_spoilt = false;
};

TEST(Explore, finds_a_refusal_that_changes_something) {
  const auto failure_of = [](const properties::Implementation& implementation) {
    const auto found =
        explorer::explore({.spaces = {default_space("full")}, .implementation = implementation})
            .counterexample.value();
    const auto device = kernels::open_device(kernels::Backend::kCpu);
    EXPECT_EQ(verdict_of(check_history(found.history, implementation, *device).failure),
              verdict_of(found.failure));
    return found.failure;
  };
  const properties::Failure visible = failure_of(with_manager<StopsOnRefusal>());
  EXPECT_EQ(visible.rule, "REFUSE-1");
  EXPECT_EQ(visible.operations, 2);
  EXPECT_EQ(failure_of(with_manager<RemembersRefusal>()).rule, "MODEL-1");
}

TEST(Explore, gives_the_same_result_with_any_number_of_jobs) {
  const Folder folder;
  for (const auto& [status, flags] : std::vector<std::pair<int, std::vector<std::string>>>{
           {0, {"--preset", "tiny-ssm", "--max-model-len", "1"}},
           {1, {"--fault", "abort-frees-in-flight"}},
           {3, {"--preset", "hybrid", "--max-states", "1500"}}}) {
    std::vector<json> reports;
    for (const char* jobs : {"1", "3"}) {
      std::vector<std::string> arguments = {"explore", "--jobs", jobs, "--out", folder.path()};
      arguments.insert(arguments.end(), flags.begin(), flags.end());
      reports.push_back(json_of(arguments, status));
      reports.back().erase("seconds");
    }
    EXPECT_EQ(reports[0], reports[1]);
  }
}

TEST(Explore, is_complete_with_room_for_exactly_its_states) {
  const Space space = cut("full", 1, 2, 2, 2);
  const int64_t states = std::ssize(ways_to_all_states(space));
  EXPECT_EQ(explorer::explore({.spaces = {space}, .max_states = states}).ending, Ending::kComplete);
  const Explored short_of_one = explorer::explore({.spaces = {space}, .max_states = states - 1});
  EXPECT_EQ(short_of_one.ending, Ending::kOutOfStates);
  EXPECT_EQ(short_of_one.spaces[0].states, states - 1);
  EXPECT_FALSE(short_of_one.spaces[0].complete);
}

TEST(Explore, says_at_which_limit_it_gave_up) {
  for (const auto& [flag, value] :
       {std::pair("--max-states", "100"), std::pair("--time", "20ms")}) {
    const json report = json_of({"explore", flag, value}, 3);
    EXPECT_EQ(report.at("complete"), false);
    EXPECT_EQ(report.at("gave_up_at"), flag);
    EXPECT_EQ(report.at("failures"), json::array());
    EXPECT_THAT(kvproof({"explore", flag, value}).results,
                testing::StartsWith(absl::StrCat("UNDECIDED  gave up at ", flag)));
  }
}

TEST(Explore, reports_its_bounds) {
  const Folder folder;
  const std::string file =
      folder.write("tiny.json", kvproof({"layout", "--preset", "tiny-ssm", "--as-config"}).results);
  const std::vector<std::string> arguments = {
      "explore", "--config",       file, "--max-num-seqs",  "1", "--num-blocks", "2", "--features",
      "forks",   "--token-values", "1",  "--max-model-len", "4"};
  const json report = json_of(arguments);
  EXPECT_EQ(report.at("complete"), true);
  EXPECT_EQ(report.at("gave_up_at"), nullptr);
  EXPECT_EQ(report.at("failures"), json::array());
  EXPECT_GT(report.at("reached").at("snapshot_restored"), 0);
  ASSERT_EQ(report.at("bounds").size(), 1);
  const json& bounds = report.at("bounds")[0];
  const json expected = {
      {"name", file},          {"max_requests", 1},  {"blocks", 2},
      {"block_tokens", 4},     {"max_model_len", 4}, {"token_values", 1},
      {"features", {"forks"}}, {"complete", true},   {"states", report.at("states")}};
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(bounds.at(key), value) << key;
  EXPECT_THAT(kvproof(arguments).results,
              testing::ContainsRegex("^OK  complete: .* 1 +2 +4 +4 +1 .* yes +forks"));
}

TEST(Explore, scales_every_preset_down) {
  for (const std::string& name : properties::preset_names()) {
    EXPECT_EQ(json_of({"explore", "--preset", name, "--max-states", "60"}, 3).at("states"), 60);
  }
}

TEST(Explore, refuses_bounds_that_are_too_large) {
  const Folder folder;
  const std::string real = folder.write(
      "glm.json", kvproof({"layout", "--preset", "glm-5.3-flash", "--as-config"}).results);
  for (const auto& [arguments, why] : std::vector<std::pair<std::vector<std::string>, std::string>>{
           {{"explore", "--config", real}, "glm.json: 256 requests are too many"},
           {{"explore", "--num-blocks", "65"}, "65 blocks in all pools and tiers are too many"},
           {{"explore", "--max-model-len", "11"}, "11 tokens of 2 values make too many prompts"},
           {{"explore", "--max-model-len", "33", "--token-values", "1"}, "33 tokens in a request"},
           {{"explore", "--max-num-seqs", "7"},
            "--max-num-seqs: expected a whole number from 1 to 6"}}) {
    const Output output = kvproof(arguments);
    EXPECT_EQ(output.status, 2);
    EXPECT_THAT(output.notes, HasSubstr(why));
  }
}

}  // namespace
}  // namespace kvproof::tests
