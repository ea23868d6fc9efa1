#include "properties/cache/explorer/explorer.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <string>
#include <utility>

#include "properties/cache/explorer/expansion.h"
#include "properties/cache/explorer/state_key.h"

namespace kvproof::explorer {
namespace {

using Clock = std::chrono::steady_clock;

// So many states are expanded in parallel, and then their successors are taken in order.
constexpr int64_t kBatchStates = 512;

// Events are how the explorer learns of orphans.
Config with_everything_reported(Config config) {
  config.deep_checks = config.kv_events = true;
  return config;
}

// The states of one space, in the order in which they were found.
class Graph {
 public:
  struct Edge {
    int64_t from = 0;
    int32_t letter = 0;
  };

  Graph(const Space& space, const properties::Implementation& implementation)
      : setting{with_everything_reported(space.config), alphabet_of(space), implementation},
        keys_{state_key(model::Cache{setting.config}, {})} {}

  int64_t states() const { return std::ssize(arrivals_); }
  bool contains(const std::string& key) const { return keys_.contains(key); }
  void add(const std::string& key, Edge arrival) {
    keys_.insert(key);
    arrivals_.push_back(arrival);
  }

  Path path_to(int64_t state) const {
    Path path;
    for (; state != 0; state = arrivals_[state].from) path.push_back(arrivals_[state].letter);
    std::ranges::reverse(path);
    return path;
  }

  Setting setting;
  int64_t expanded = 0;
  Coverage coverage;

 private:
  std::vector<Edge> arrivals_ = {Edge{}};
  absl::flat_hash_set<std::string> keys_;
};

class Search {
 public:
  explicit Search(const Exploration& exploration) : exploration_(exploration) {
    for (const Space& space : exploration.spaces) {
      graphs_.emplace_back(space, exploration.implementation);
    }
  }

  Explored finish() && {
    // All spaces keep to one depth, so that a failure is the shortest in any of them.
    const auto is_complete = [](const Graph& graph) { return graph.coverage.complete; };
    for (; goes_on() && !std::ranges::all_of(graphs_, is_complete); ++depth_) {
      for (size_t space = 0; space < graphs_.size(); ++space) {
        if (!is_complete(graphs_[space])) deepen(space);
      }
    }
    if (found_.counterexample) found_.ending = Ending::kFailure;
    for (Graph& graph : graphs_) {
      graph.coverage.states = graph.states();
      found_.spaces.push_back(graph.coverage);
    }
    return std::move(found_);
  }

 private:
  // A failed read-back ends the search only once no shorter failure is left to find.
  bool goes_on() const {
    return found_.ending == Ending::kComplete &&
           (!found_.counterexample || found_.counterexample->failure.operations > depth_ + 1);
  }
  bool has_time() const { return !exploration_.time || Clock::now() - start_ < *exploration_.time; }

  void deepen(size_t space) {
    Graph& graph = graphs_[space];
    const int64_t end = graph.states();
    while (graph.expanded < end && goes_on()) {
      const int64_t count = std::min(kBatchStates, end - graph.expanded);
      std::vector<Expansion> expansions = expand_next(graph, count);
      for (Expansion& expansion : expansions) {
        if (goes_on()) take(space, std::move(expansion));
      }
      if (goes_on() && std::ssize(expansions) < count) found_.ending = Ending::kOutOfTime;
      if (exploration_.progress) exploration_.progress(states_, depth_);
    }
    if (!goes_on()) return;
    ++graph.coverage.depth;
    graph.coverage.complete = graph.states() == end;
  }

  // Or as many of the first ones as there is time for.
  std::vector<Expansion> expand_next(const Graph& graph, int64_t count) const {
    std::vector<Expansion> expansions(count);
    std::atomic<int64_t> next = 0;
    const auto work = [&] {
      while (has_time()) {
        const int64_t at = next++;
        if (at >= count) return;
        expansions[at] = expand(graph.setting, graph.path_to(graph.expanded + at));
      }
    };
    std::vector<std::future<void>> helpers(std::min<int64_t>(exploration_.jobs, count) - 1);
    for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, work);
    work();
    for (std::future<void>& helper : helpers) helper.get();
    expansions.resize(std::min(next.load(), count));
    return expansions;
  }

  void take(size_t space, Expansion expansion) {
    Graph& graph = graphs_[space];
    graph.coverage.transitions += expansion.transitions;
    graph.coverage.device_runs += expansion.device_runs;
    found_.reached += expansion.reached;
    if (expansion.counterexample) found_.ending = Ending::kFailure;
    for (auto* failed : {&expansion.counterexample, &expansion.failed_read_back}) {
      if (keep_shorter(found_.counterexample, std::move(*failed))) found_.failed_space = space;
    }
    for (const auto& [letter, key] : expansion.successors) {
      if (!goes_on() || graph.contains(key)) continue;
      if (states_ >= exploration_.max_states) {
        found_.ending = Ending::kOutOfStates;
        return;
      }
      ++states_;
      graph.add(key, {graph.expanded, letter});
      if (exploration_.visit) {
        exploration_.visit(history_of(graph.setting, graph.path_to(graph.states() - 1)));
      }
    }
    ++graph.expanded;
  }

  const Exploration& exploration_;
  const Clock::time_point start_ = Clock::now();
  std::vector<Graph> graphs_;
  int64_t states_ = std::ssize(exploration_.spaces);
  int32_t depth_ = 0;  // Of the states that are being expanded.
  Explored found_;
};

}  // namespace

Explored explore(const Exploration& exploration) { return Search(exploration).finish(); }

}  // namespace kvproof::explorer
