// Serves one history through a manager, as an engine would.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "properties/manager/promises.h"
#include "properties/manager/router.h"
#include "properties/manager/story.h"
#include "properties/manager/worker.h"
#include "properties/search/verdict.h"

namespace kvproof::managers {

// The names of a verdict's totals.
inline constexpr char kOperations[] = "operations";
inline constexpr char kComputedTokens[] = "computed tokens";
inline constexpr char kPromisedTokens[] = "promised tokens";
inline constexpr char kKeptTokens[] = "promised tokens that were hit";

// Runs the history on a new manager.
search::Verdict serve(const Factory& factory, const History& history);

class Server {
 public:
  struct Notes {
    Story story;
    Tally reached;
    Tally totals;
    search::Counts sizes;
  };

  Server(Adapter& adapter, Declaration declaration, const Limits& limits, Notes& notes);

  // These throw Broken.
  void apply(const Arrive& arrive);
  void apply(const Step& step);
  void apply(const Preempt& preempt);
  void apply(const Abort& abort);
  void apply(const Fork& fork);
  // Aborts every request, and looks for leaks.
  void drain();

 private:
  Live* find(std::optional<int64_t> id);
  Live& create(Request request, std::vector<Token> script);
  void start_running(Live& live);
  void stop_running(Live& live);
  void release(Live& live, Ending ending);
  // Takes the request out of the rows, if it is in them, and aborts it.
  void abort_among(std::vector<Row>& rows, std::optional<int64_t> id, const char* situation);
  void commit(const Row& row);

  // Choosing a batch; scheduler.cc has these.
  void propose_drafts(const Step& step);
  std::vector<Row> schedule(const Step& step);
  std::vector<Row> take_schedule();
  std::optional<Row> offer(Live& live, int32_t most_tokens, bool preempts);
  int32_t chunk_end(const Live& live, int32_t most_tokens) const;
  void take_hit(Live& live, int32_t hit);
  void judge_hit(const Row& row);

  Adapter& adapter_;
  ManagerAdapter* manager_;  // One of these two is null.
  SchedulerAdapter* scheduler_;
  const Declaration declaration_;
  const Limits limits_;
  Story& story_;
  Tally& reached_;
  Tally& totals_;
  search::Counts& sizes_;
  Worker worker_;
  Promises promises_;
  std::optional<Router> router_;
  std::map<int64_t, Live> lives_;
  std::vector<Live*> running_;  // The oldest first.
  int32_t step_ = 0;
  int64_t unseen_allocations_ = 0;  // For rows that never ran.
};

}  // namespace kvproof::managers
