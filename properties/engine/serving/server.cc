#include "properties/engine/serving/server.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <memory>

#include "base/words.h"
#include "properties/engine/serving/chronicle.h"
#include "properties/engine/serving/promises.h"
#include "properties/engine/serving/rules.h"
#include "properties/engine/serving/story.h"
#include "properties/search/whereabouts.h"

namespace kvproof::engines {
namespace {

using absl::StrCat;
using properties::counted;
using properties::mismatch;

// With a stop token, the limit lies this far beyond it.
constexpr int32_t kUnusedTokens = 8;
constexpr int32_t kMostIdleSteps = 50;
// An engine may keep blocks for a peer that never comes, until a time-out.
constexpr int32_t kIdleStepsBeforeWaiting = 20;
constexpr int32_t kLongerThanAnyTimeOut = 100'000;
// One may free the blocks that a request waits for, and only the next give up on its peer.
constexpr int32_t kTimeOutsPerRequest = 2;
constexpr int32_t kMostPolls = 8;
constexpr int32_t kMostStepsWaiting = 3000;  // For copies. An engine may go on copying for ever.

class Server {
 public:
  Server(Engine& engine, Judge& judge, device::Device& device, Declaration declaration,
         const Sizes& sizes)
      : engine_(engine),
        judge_(judge),
        device_(device),
        declaration_(std::move(declaration)),
        sizes_(sizes),
        promises_(declaration_, engine.block_tokens()),
        chronicle_(judge, device, declaration_) {}

  search::Verdict run(const std::vector<Operation>& operations) {
    search::Verdict& verdict = judge_.verdict;
    try {
      for (const Operation& operation : operations) {
        search::note_operation(chronicle_.begin_operation());
        std::visit([&](const auto& op) { apply(op); }, operation);
      }
    } catch (Violation& violation) {
      // What the engine raises after the judge has found a fault may only follow from it.
      if (!verdict.failure) verdict.failure = std::move(violation.failure);
    }
    chronicle_.conclude(verdict);
    search::add_each(verdict.reached, device_.reached);
    verdict.operations = judge_.step;
    if (sizes_.block_tokens == 0 && verdict.has_checked) reach(situations::kOwnSizes);
    return verdict;
  }

 private:
  void reach(const char* situation) { ++judge_.verdict.reached[situation]; }
  void reach_if(bool is_reached, const char* situation) {
    if (is_reached) reach(situation);
  }
  void tell(std::string text) { chronicle_.tell(std::move(text)); }

  Request* open_request(int64_t id) {
    const auto found = judge_.requests.find(id);
    return found == judge_.requests.end() || found->second.has_ended ? nullptr : &found->second;
  }

  int32_t max_tokens(const Request& request) const {
    const int32_t end = request.final_tokens() + (request.stops ? kUnusedTokens : 0);
    return std::min(end, sizes_.max_model_len) - request.prompt_tokens;
  }

  void apply(const Arrive& op) {
    const bool is_served = (op.images.empty() || declaration_.takes_images) &&
                           (!op.scope.adapter || declaration_.adapters > 0) &&
                           (op.priority == 0 || declaration_.has_priorities);
    if (!is_served || judge_.requests.contains(op.request)) return;
    Request& request = judge_.requests.emplace(op.request, op).first->second;
    tell(words(op));
    promises_.promise(request);
    note_demand(request);
    reach_if(op.scope.salt.has_value(), situations::kSalt);
    reach_if(op.scope.adapter.has_value(), situations::kAdapter);
    reach_if(op.is_random, situations::kSeveralSamples);
    reach_if(!op.images.empty(), situations::kImage);
    engine_.submit(op, max_tokens(request));
  }

  void apply(const Extend& op) {
    Request* request = open_request(op.request);
    if (request == nullptr || !request->is_waiting_for_input) return;
    const int32_t added = op.turn.prompt.size() + op.turn.output_tokens();
    if (request->final_tokens() + added > sizes_.max_model_len) return;
    tell(words(op));
    reach(situations::kStreamedInput);
    request->extend(op.turn, declaration_.keeps_last_token);
    note_demand(*request);
    engine_.extend(op, max_tokens(*request));
  }

  void apply(const Step& op) {
    for (int32_t done = 0; done < op.count && engine_.is_busy(); ++done) step(op.side);
  }

  void apply(const Idle& /*op*/) {
    if (!declaration_.has_replicas) return;
    chronicle_.begin_turn();
    take_all(engine_.step_beside_a_replica());
  }

  void apply(const Delay& op) {
    tell(words(op));
    device_.set_pace(op.pace, op.card);
  }

  void apply(const Fail& /*op*/) {
    if (!declaration_.has_transfers_that_fail) return;
    device_.fail_a_transfer();
    may_fail_requests_ = true;
    forgive_hits();
  }

  void apply(const Wait& op) {
    if (op.seconds == 0) return;
    tell(words(op));
    reach(situations::kTimeOut);
    may_fail_requests_ = true;
    device_.finish_all_work();  // No copy takes seconds.
    engine_.wait(op.seconds);
  }

  void apply(const Abort& op) {
    Request* request = open_request(op.request);
    if (request == nullptr) return;
    tell(words(op));
    reach_if(request->is_running, situations::kAbortWhileRunning);
    request->has_ended = has_aborted_ = true;
    engine_.abort(op.request);
    look();
  }

  void apply(const Reset& op) {
    const auto streams = [](const auto& one) {
      return one.second.streams && !one.second.has_ended;
    };
    // A request that waits for input keeps its blocks, and an engine may then raise.
    if (op.preempts && std::ranges::any_of(judge_.requests, streams)) return;
    tell(words(op));
    reach_if(engine_.reset(op.preempts), situations::kReset);
    forgive_hits();
    asked_blocks_ *= 2;  // What was preempted is computed again.
    look();
  }

  void apply(const Pause& op) {
    if (!engine_.is_busy()) return;
    tell(words(op));
    reach(situations::kPause);
    take_all(engine_.pause_and_resume());
  }

  void apply(const Sleep& op) {
    if (!declaration_.sleeps) return;
    tell(words(op));
    reach(situations::kSleep);
    for (auto& [id, request] : judge_.requests) request.has_ended = true;
    engine_.sleep_and_wake();
    forgive_hits();
    look();
  }

  void apply(const Drain& /*op*/) {
    // A preempted request computes all its tokens again before it returns a new one.
    const int32_t chunk_tokens =
        sizes_.chunk_tokens > 0 ? sizes_.chunk_tokens : engine_.block_tokens();
    const int64_t patience = kMostIdleSteps + 4 * std::ssize(judge_.requests) *
                                                  (sizes_.max_model_len / chunk_tokens + 1);
    std::vector<std::string> last_open;
    for (int64_t stalled = 0, idle = 0, waits = 0, time_outs = 0;;) {
      std::vector<std::string> open;
      for (auto& [id, request] : judge_.requests) {
        if (request.is_waiting_for_input) apply(Abort{id});
        if (!request.has_ended) open.push_back(request.name());
      }
      if (open.empty() && !engine_.is_busy()) break;
      const int32_t passes = judge_.step;
      const int64_t copies = device_.landed_copies();
      const bool has_returned = step(Side::kBoth);
      const bool is_copying = device_.is_waiting_for_a_turn() || device_.landed_copies() > copies;
      const bool only_waits = is_copying && !has_returned && judge_.step == passes;
      waits = only_waits ? waits + 1 : judge_.step == passes ? waits : 0;
      if (only_waits && waits <= kMostStepsWaiting) continue;
      stalled = has_returned ? 0 : stalled + 1;
      idle = judge_.step == passes ? idle + 1 : 0;
      if (has_returned || std::exchange(last_open, open) != open) time_outs = 0;
      if (declaration_.is_a_pair && may_strand_blocks() && idle == kIdleStepsBeforeWaiting) {
        apply(Wait{kLongerThanAnyTimeOut});
        if (++time_outs < kTimeOutsPerRequest * std::ssize(open)) stalled = idle = 0;
      }
      if (stalled <= patience && idle <= kMostIdleSteps) continue;
      const char* place = idle > kMostIdleSteps ? "nothing runs" : "nothing ends";
      violate(
          kMakesProgress, waits > kMostStepsWaiting ? "copies never end" : place,
          StrCat("no token was returned in ",
                 counted(stalled + std::min<int64_t>(waits, kMostStepsWaiting), "step"), ", with ",
                 counted(engine_.pools()[0].counted_free, "block"), " free\nstill open: ",
                 open.empty() ? "none, yet it has work" : absl::StrJoin(open, ", ")));
    }
    if (declaration_.transfers) let_transfers_end();
    for (const Pool& pool : engine_.pools()) require_all_free(pool);
  }

  // Otherwise a time-out would only cover up a lost message.
  bool may_strand_blocks() const { return has_aborted_ || may_fail_requests_; }

  // An idle engine may hold their blocks until its next request.
  void let_transfers_end() {
    for (int32_t polls = 0, turns = 0; polls < kMostPolls && turns < kMostStepsWaiting; ++turns) {
      if (std::ranges::all_of(engine_.pools(), &Pool::is_all_free)) return;
      if (!device_.is_waiting_for_a_turn() && ++polls == kMostPolls / 2 && may_strand_blocks())
        engine_.wait(kLongerThanAnyTimeOut);
      chronicle_.begin_turn();
      engine_.poll();
      look();
    }
  }

  // Whether it returned a token.
  bool step(Side side) {
    chronicle_.begin_turn();
    return take_all(engine_.step(side));
  }

  bool take_all(const std::vector<Returned>& all) {
    if (judge_.verdict.failure) throw Violation();
    for (const Returned& returned : all) take(returned);
    look();
    return std::ranges::any_of(all, [](const Returned& one) { return !one.tokens.empty(); });
  }

  void take(const Returned& returned) {
    Request* request = open_request(returned.request);
    if (request == nullptr) return;
    if (returned.ending == Ending::kPrefill) {
      tell(request->name() + " goes to the decoding engine");
      reach(situations::kHandOver);
      request->is_running = request->has_run = false;
      return;
    }
    if (returned.ending == Ending::kNoRoom ||
        (returned.ending == Ending::kError && may_fail_requests_)) {
      tell(request->name() + " ends with an error");
      request->has_ended = true;
      return;
    }
    const bool ends_turn = returned.ending != Ending::kNone;
    const auto fail = [&](const char* kind, const std::string& expected, const std::string& found) {
      violate(kReturnsItsTokens, kind,
              mismatch(StrCat(request->name(), ", position ", request->known_tokens()), expected,
                       found));
    };
    for (const Token token : returned.tokens) {
      const int32_t position = request->known_tokens();
      if (position >= request->final_tokens())
        fail("too many", "the end of its output", symbol_words(token));
      if (token != request->token(position))
        fail("wrong", symbol_words(request->token(position)), symbol_words(token));
      if (request->returned_tokens++ == 0 && !request->streams) promises_.note_computed(*request);
    }
    const bool is_complete = request->known_tokens() == request->final_tokens();
    if (returned.ending == Ending::kError)
      fail("error", "another token",
           StrCat("an error", returned.why.empty() ? "" : ": ", returned.why));
    if (ends_turn && !is_complete) fail("too few", "another token", "the end of its output");
    if (!ends_turn && is_complete && !request->is_waiting_for_input) {
      fail("too many", "the end of its output", "that it goes on");
    }
    if (!ends_turn) return;
    reach_if(request->stops, situations::kStopped);
    reach_if(request->final_tokens() == sizes_.max_model_len, situations::kFullContext);
    (request->streams ? request->is_waiting_for_input : request->has_ended) = true;
  }

  void look() {
    judge_.note_running(engine_.running());
    const std::vector<Pool> pools = engine_.pools();
    std::ranges::for_each(pools, require_a_sound_free_list);
    reach_if(pools[0].free_list.empty(), situations::kFullPool);
    search::raise_to(judge_.verdict.sizes[search::kPoolBlocks], pools[0].blocks);
  }

  // Once all the requests together might have filled the pool, the engine may have evicted.
  void note_demand(const Request& request) {
    const int32_t blocks =
        request.final_tokens() / engine_.block_tokens() + 2 + declaration_.draft_tokens;
    asked_blocks_ += int64_t{blocks} * declaration_.groups;
    if (asked_blocks_ > engine_.pools()[0].blocks || may_fail_requests_) forgive_hits();
  }

  void forgive_hits() {
    promises_.forget();
    for (auto& [id, request] : judge_.requests) request.owed_hit_tokens = 0;
  }

  Engine& engine_;
  Judge& judge_;
  device::Device& device_;
  const Declaration declaration_;
  const Sizes sizes_;
  Promises promises_;
  Chronicle chronicle_;
  int64_t asked_blocks_ = 0;
  bool may_fail_requests_ = false;
  bool has_aborted_ = false;
};

}  // namespace

search::Verdict serve(Engine& engine, Judge& judge, device::Device& device,
                      const Declaration& declaration, const History& history) {
  // The engine's threads are coroutines. While one of them calls the judge, this stack is
  // elsewhere.
  return std::make_unique<Server>(engine, judge, device, declaration, history.sizes)
      ->run(history.operations);
}

}  // namespace kvproof::engines
