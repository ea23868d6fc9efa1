#include "properties/manager/serve.h"

#include <algorithm>
#include <ctime>

#include "properties/manager/declaration.h"
#include "properties/manager/server.h"

namespace kvproof::managers {
namespace {

search::Counts sorted(const Tally& tally) {
  search::Counts counts;
  for (const auto& [name, count] : tally) counts.emplace(name, count);
  return counts;
}

search::Seconds processor_time() {
  return search::Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

class Run {
 public:
  Run(const Factory& factory, const History& history, const Serving& serving)
      : factory_(factory),
        history_(history),
        serving_(serving),
        notes_{.story = Story(history), .recorder = serving.recorder} {}

  search::Verdict finish() {
    search::Verdict verdict;
    try {
      if (!play()) return {};
    } catch (Broken& broken) {
      verdict.failure = std::move(broken);
    } catch (Stall& stall) {
      // A manager that runs nothing at all is an error of its adapter, which the search reports.
      if (notes_.totals[kComputedTokens] > 0 &&
          std::ranges::all_of(stall.large_requests, [&](auto& one) { return runs_alone(one); })) {
        verdict.failure = std::move(stall.failure);
      }
    }
    if (verdict.failure) {
      verdict.failure->operations = begun_;
      verdict.failure->story = notes_.story.lines();
    }
    verdict.operations = notes_.totals[kOperations];
    // A step that was still in flight at the end has run, and was checked.
    verdict.has_checked = notes_.sizes[search::kWrittenBlocks] > 0;
    verdict.reached = sorted(notes_.reached);
    verdict.sizes = std::move(notes_.sizes);
    verdict.totals = sorted(notes_.totals);
    return verdict;
  }

 private:
  std::unique_ptr<Adapter> build() const {
    return calling("factory", nullptr, [&] { return factory_(history_.limits); });
  }

  // Returns whether it got to the end.
  bool play() {
    const search::Seconds start = processor_time();
    std::unique_ptr<Adapter> adapter;
    try {
      adapter = build();
    } catch (const Broken&) {
      if (!serving_.most_time) throw;
      return false;
    }
    Server server(*adapter, completed(adapter->declaration()), history_.limits, notes_);
    for (const Operation& operation : history_.operations) {
      // It gives up early, as a key that holds its whole prefix costs memory as fast as time.
      const double share = 0.1 + static_cast<double>(begun_) / std::ssize(history_.operations);
      if (serving_.most_time && processor_time() - start > share * *serving_.most_time)
        return false;
      search::note_operation(++begun_);
      recorded(server, begun_, [&] { apply(server, operation); });
    }
    recorded(server, 0, [&] { server.drain(); });
    return true;
  }

  // A manager that leaks stalls once its pool is empty. The leak is the cause, so that is reported.
  void apply(Server& server, const Operation& operation) {
    try {
      std::visit([&](auto& known) { server.apply(known); }, operation);
    } catch (const Stall&) {
      Story until_stall = notes_.story;
      try {
        server.drain();
      } catch (const Broken& broken) {
        if (broken.rule == "MGR-7") throw;
      }
      notes_.story = std::move(until_stall);
      throw;
    }
  }

  template <class Action>
  void recorded(Server& server, int64_t operation, const Action& action) {
    notes_.story.begin(operation);
    const absl::Cleanup frame = [&] {
      if (serving_.recorder == nullptr) return;
      server.show();
      serving_.recorder->end_frame(notes_.story, operation);
    };
    action();
  }

  // On a new manager. The first is gone by now, as an adapter may allow only one at a time.
  bool runs_alone(const Arrive& arrive) const {
    Server::Notes notes{Story(history_)};
    try {
      const std::unique_ptr<Adapter> adapter = build();
      Server server(*adapter, completed(adapter->declaration()), history_.limits, notes);
      server.apply(arrive);
      server.apply(Finish{});
      return true;
    } catch (const Broken&) {
      return false;
    } catch (const Stall&) {
      return false;
    }
  }

  const Factory& factory_;
  const History& history_;
  const Serving& serving_;
  Server::Notes notes_;
  int64_t begun_ = 0;
};

}  // namespace

search::Verdict serve(const Factory& factory, const History& history, const Serving& serving) {
  return Run(factory, history, serving).finish();
}

}  // namespace kvproof::managers
