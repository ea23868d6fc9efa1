// Serves one history through a manager, as an engine would.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "properties/manager/promises.h"
#include "properties/manager/recorder.h"
#include "properties/manager/router.h"
#include "properties/manager/story.h"
#include "properties/manager/transfers.h"
#include "properties/manager/worker.h"
#include "properties/search/verdict.h"

namespace kvproof::managers {

// The names of a verdict's totals.
inline constexpr char kOperations[] = "operations";
inline constexpr char kComputedTokens[] = "computed tokens";
inline constexpr char kPromisedTokens[] = "promised tokens";
inline constexpr char kKeptTokens[] = "promised tokens that were hit";

// Thrown where requests get no further. A manager may keep blocks back, so that breaks a rule only
// if each request is small, or runs on a new manager.
struct Stall {
  Broken failure;
  std::vector<Arrive> large_requests;
};

class Server {
 public:
  struct Notes {
    Story story;
    Tally reached;
    Tally totals;
    search::Counts sizes;
    Recorder* recorder = nullptr;
  };

  Server(Adapter& adapter, Declaration declaration, const Limits& limits, Notes& notes);

  // These throw Broken.
  void apply(const Arrive& arrive);
  void apply(const Step& step);
  void apply(const Preempt& preempt);
  void apply(const Abort& abort);
  void apply(const Fork& fork);
  void apply(const Rewind& rewind);
  // Also throws Stall.
  void apply(const Finish& finish);
  // Aborts every request, and looks for leaks.
  void drain();
  // Gives the recorder the pools as they are now.
  void show();

 private:
  Live* find(std::optional<int64_t> id);
  Tokens in_vocabulary(const Tokens& tokens) const;
  Live& create(Request request, std::vector<Token> script);
  void start_running(Live& live);
  void stop_running(Live& live);
  void release(Live& live, Ending ending);

  // Running a batch; steps.cc has these.
  void launch(const std::vector<Row>& rows, const Step& step);
  // Takes the request out of the rows, if it is in them, and aborts it.
  void abort_among(std::vector<Row>& rows, std::optional<int64_t> id, const char* situation);
  void commit(const Row& row);
  void complete(const std::vector<Row>& rows);
  void complete_the_step_in_flight();

  // Choosing a batch; scheduler.cc has these.
  void propose_drafts(const Step& step);
  std::vector<Row> schedule(const Step& step);
  std::vector<Row> take_schedule();
  std::optional<Row> offer(Live& live, int32_t most_tokens, bool preempts);
  int32_t chunk_end(const Live& live, int32_t most_tokens) const;
  void take_hit(Live& live, int32_t hit);
  void judge_hit(const Row& row);

  // liveness.cc has these.
  bool step_until_stalled();
  Stall stall();

  Adapter& adapter_;
  ManagerAdapter* manager_;  // One of these two is null.
  SchedulerAdapter* scheduler_;
  const Declaration declaration_;
  const Limits limits_;
  Checkpointer* checkpoints_;  // Each is null unless it is declared.
  Rewinder* rewinds_;
  Story& story_;
  Tally& reached_;
  Tally& totals_;
  search::Counts& sizes_;
  Recorder* recorder_;
  Worker worker_;
  Promises promises_;
  std::optional<Router> router_;
  std::optional<Transfers> transfers_;
  std::map<int64_t, Live> lives_;
  std::map<int64_t, Live> departed_;  // Since the last step, for a transfer that sends their data.
  std::vector<Live*> running_;        // The oldest first.
  std::optional<std::vector<Row>> in_flight_;
  int32_t step_ = 0;
  int32_t last_busy_step_ = 0;
  int32_t last_progress_step_ = 0;  // In which a request got further than ever.
  int64_t unseen_allocations_ = 0;  // For rows that never ran.
};

}  // namespace kvproof::managers
