#include "explorer/explorer.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <string>
#include <utility>

#include "explorer/expansion.h"
#include "explorer/state_key.h"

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
  bool is_first_with(const std::string& device_work) { return work_.insert(device_work).second; }

  Path path_to(int64_t state) const {
    Path path;
    for (; state != 0; state = arrivals_[state].from) path.push_back(arrivals_[state].letter);
    std::ranges::reverse(path);
    return path;
  }
  Path path_through(Edge edge) const {
    Path path = path_to(edge.from);
    path.push_back(edge.letter);
    return path;
  }

  Setting setting;
  int64_t expanded = 0;
  Coverage coverage;

 private:
  std::vector<Edge> arrivals_ = {Edge{}};
  absl::flat_hash_set<std::string> keys_;
  absl::flat_hash_set<std::string> work_;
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
    while (goes_on() && !std::ranges::all_of(graphs_, is_complete)) {
      for (size_t at = 0; at < graphs_.size() && goes_on(); ++at) {
        if (!is_complete(graphs_[at])) deepen(graphs_[at]);
        if (found_.counterexample) found_.failed_space = at;
      }
    }
    for (Graph& graph : graphs_) {
      graph.coverage.states = graph.states();
      found_.spaces.push_back(graph.coverage);
    }
    return std::move(found_);
  }

 private:
  bool goes_on() const { return found_.ending == Ending::kComplete; }
  bool has_time() const { return !exploration_.time || Clock::now() - start_ < *exploration_.time; }
  void give_up(Ending why) {
    if (goes_on()) found_.ending = why;
  }
  void fail(properties::Counterexample counterexample) {
    if (!found_.counterexample) found_.counterexample = std::move(counterexample);
    found_.ending = Ending::kFailure;
  }

  // `task(0)` to `task(count - 1)`, or as many of the first ones as there is time for.
  template <class Value>
  std::vector<Value> in_parallel(int64_t count, const std::function<Value(int64_t)>& task) {
    std::vector<Value> values(count);
    std::atomic<int64_t> next = 0;
    const auto work = [&] {
      for (int64_t at = 0; has_time() && (at = next++) < count;) values[at] = task(at);
    };
    std::vector<std::future<void>> helpers;
    while (std::ssize(helpers) + 1 < std::min<int64_t>(exploration_.jobs, count)) {
      helpers.push_back(std::async(std::launch::async, work));
    }
    work();
    for (std::future<void>& helper : helpers) helper.get();
    if (next < count) {
      values.resize(next);
      give_up(Ending::kOutOfTime);
    }
    return values;
  }

  void deepen(Graph& graph) {
    const int64_t end = graph.states();
    while (graph.expanded < end && goes_on()) {
      run_on_device(graph, expand_batch(graph, std::min(kBatchStates, end - graph.expanded)));
      if (exploration_.progress) exploration_.progress(states_, graph.coverage.depth);
    }
    if (!goes_on()) return;
    ++graph.coverage.depth;
    graph.coverage.complete = graph.states() == end;
  }

  // Returns the edges that the device must check.
  std::vector<Graph::Edge> expand_batch(Graph& graph, int64_t count) {
    std::vector<Expansion> expansions = in_parallel<Expansion>(count, [&](int64_t at) {
      return expand(graph.setting, graph.path_to(graph.expanded + at));
    });
    std::vector<Graph::Edge> for_device;
    for (Expansion& expansion : expansions) {
      graph.coverage.transitions += expansion.transitions;
      if (expansion.counterexample) {
        fail(std::move(*expansion.counterexample));
        return {};
      }
      for (const auto& [letter, key, device_work] : expansion.successors) {
        const Graph::Edge edge{graph.expanded, letter};
        const bool is_new = add_if_new(graph, key, edge);
        if (!device_work.empty() && (graph.is_first_with(device_work) || is_new)) {
          for_device.push_back(edge);
        }
      }
      ++graph.expanded;
    }
    return for_device;
  }

  bool add_if_new(Graph& graph, const std::string& key, Graph::Edge edge) {
    if (graph.contains(key)) return false;
    if (states_ >= exploration_.max_states) {
      give_up(Ending::kOutOfStates);
      return false;
    }
    ++states_;
    graph.add(key, edge);
    if (exploration_.visit) exploration_.visit(history_of(graph.setting, graph.path_through(edge)));
    return true;
  }

  void run_on_device(Graph& graph, const std::vector<Graph::Edge>& edges) {
    const auto verdicts = in_parallel<properties::Verdict>(std::ssize(edges), [&](int64_t at) {
      return explorer::run_on_device(graph.setting, graph.path_through(edges[at]));
    });
    for (size_t at = 0; at < verdicts.size() && !found_.counterexample; ++at) {
      ++graph.coverage.device_runs;
      found_.reached += verdicts[at].reached;
      if (const auto& failure = verdicts[at].failure) {
        fail({history_of(graph.setting, graph.path_through(edges[at])), *failure});
      }
    }
  }

  const Exploration& exploration_;
  const Clock::time_point start_ = Clock::now();
  std::vector<Graph> graphs_;
  int64_t states_ = std::ssize(exploration_.spaces);
  Explored found_;
};

}  // namespace

Explored explore(const Exploration& exploration) { return Search(exploration).finish(); }

}  // namespace kvproof::explorer
