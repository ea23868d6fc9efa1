#include "properties/engine/serving/server.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "base/words.h"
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

class Server {
 public:
  Server(Engine& engine, Judge& judge, const Declaration& declaration, const Sizes& sizes)
      : engine_(engine),
        judge_(judge),
        declaration_(declaration),
        sizes_(sizes),
        promises_(declaration, engine.block_tokens()) {
    judge.on_batch = [this](const Batch& batch) { note_batch(batch); };
    judge.on_preemption = [this](const Request& request) {
      reach(situations::kPreemption);
      tell(request.name() + " is preempted");
    };
  }

  search::Verdict run(const std::vector<Operation>& operations) {
    search::Verdict& verdict = judge_.verdict;
    try {
      for (const Operation& operation : operations) {
        search::note_operation(++number_);
        std::visit([&](const auto& op) { apply(op); }, operation);
      }
    } catch (Violation& violation) {
      // What the engine raises after the judge has found a fault may only follow from it.
      if (!verdict.failure) verdict.failure = std::move(violation.failure);
      verdict.failure->operations = number_;
      verdict.failure->story = std::move(story_);
    }
    verdict.operations = judge_.step;
    if (sizes_.block_tokens == 0 && verdict.has_checked) reach(situations::kOwnSizes);
    return verdict;
  }

 private:
  void reach(const char* situation) { ++judge_.verdict.reached[situation]; }
  void reach_if(bool is_reached, const char* situation) {
    if (is_reached) reach(situation);
  }
  void tell(std::string text) { story_.push_back({number_, std::move(text)}); }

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
    request->extend(op.turn);
    note_demand(*request);
    engine_.extend(op, max_tokens(*request));
  }

  void apply(const Step& op) {
    for (int32_t done = 0; done < op.count && engine_.is_busy(); ++done) step();
  }

  void apply(const Abort& op) {
    Request* request = open_request(op.request);
    if (request == nullptr) return;
    tell(words(op));
    reach_if(request->is_running, situations::kAbortWhileRunning);
    request->has_ended = true;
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
    for (int64_t stalled = 0, idle = 0;;) {
      std::vector<std::string> open;
      for (auto& [id, request] : judge_.requests) {
        if (request.is_waiting_for_input) apply(Abort{id});
        if (!request.has_ended) open.push_back(request.name());
      }
      if (open.empty() && !engine_.is_busy()) break;
      const int32_t passes = judge_.step;
      stalled = step() ? 0 : stalled + 1;
      idle = judge_.step == passes ? idle + 1 : 0;
      if (stalled <= patience && idle <= kMostIdleSteps) continue;
      violate(kMakesProgress, idle > kMostIdleSteps ? "nothing runs" : "nothing ends",
              StrCat("no token was returned in ", counted(stalled, "step"), ", with ",
                     counted(engine_.pool().counted_free, "block"), " free\nstill open: ",
                     open.empty() ? "none, yet it has work" : absl::StrJoin(open, ", ")));
    }
    const Pool pool = engine_.pool();
    if (pool.counted_free == pool.blocks) return;
    violate(kLeaksNoBlock, "",
            mismatch("when every request has ended", counted(pool.blocks, "free block"),
                     counted(pool.counted_free, "free block")));
  }

  // Whether it returned a token.
  bool step() {
    search::note_operation(number_);
    return take_all(engine_.step());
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
    if (returned.ends_turn && !is_complete)
      fail("too few", "another token", "the end of its output");
    if (!returned.ends_turn && is_complete && !request->is_waiting_for_input) {
      fail("too many", "the end of its output", "that it goes on");
    }
    if (!returned.ends_turn) return;
    reach_if(request->stops, situations::kStopped);
    reach_if(request->final_tokens() == sizes_.max_model_len, situations::kFullContext);
    (request->streams ? request->is_waiting_for_input : request->has_ended) = true;
  }

  void look() {
    judge_.note_running(engine_.running());
    const Pool pool = engine_.pool();
    std::set<int64_t> free;
    for (const int64_t block : pool.free_list) {
      if (!free.insert(block).second)
        violate(kKeepsItsFreeList, "twice", StrCat("block ", block, " is in the free list twice"));
    }
    if (std::ssize(free) != pool.counted_free) {
      violate(kKeepsItsFreeList, "count",
              mismatch("the free list", counted(pool.counted_free, "block") + ", as it counts",
                       counted(std::ssize(free), "block")));
    }
    for (const int64_t block : pool.held) {
      if (free.contains(block))
        violate(kKeepsItsFreeList, "held",
                StrCat("block ", block, " is free, but a request holds it"));
    }
    reach_if(free.empty(), situations::kFullPool);
    search::raise_to(judge_.verdict.sizes[search::kPoolBlocks], pool.blocks);
  }

  // Once all the requests together might have filled the pool, the engine may have evicted.
  void note_demand(const Request& request) {
    const int32_t blocks =
        request.final_tokens() / engine_.block_tokens() + 2 + declaration_.draft_tokens;
    asked_blocks_ += int64_t{blocks} * declaration_.groups;
    if (asked_blocks_ > engine_.pool().blocks) forgive_hits();
  }

  void forgive_hits() {
    promises_.forget();
    for (auto& [id, request] : judge_.requests) request.owed_hit_tokens = 0;
  }

  void note_batch(const Batch& batch) {
    std::vector<std::string> parts;
    bool has_prefill = false;
    bool has_decode = false;
    for (const Row& row : batch.rows) {
      const Query& first = batch.queries[row.first_token];
      const Request& request = *first.request;
      const int32_t end = first.position + row.end_token - row.first_token;
      const bool is_hit = request.end == 0 && first.position > 0;
      const bool is_decode = first.position >= request.prompt_tokens && request.end > 0;
      parts.push_back(batch.words(row) + (is_hit      ? " after a hit"
                                          : is_decode ? draft_words(batch, row)
                                                      : ""));
      (is_decode ? has_decode : has_prefill) = true;
      reach_if(end < request.prompt_tokens, situations::kChunkedPrefill);
      if (is_hit) note_hit(request, first.position);
      search::raise_to(judge_.verdict.sizes[search::kContextTokens], end);
    }
    tell(StrCat("step ", judge_.step, ": ", absl::StrJoin(parts, "; ")));
    reach_if(has_prefill && has_decode, situations::kMixedBatch);
    search::raise_to(judge_.verdict.sizes[search::kStepTokens], std::ssize(batch.queries));
    search::raise_to(judge_.verdict.sizes[search::kLiveRequests], std::ssize(batch.rows));
    for (const Row& row : batch.rows) check_owed_hit(batch.queries[row.first_token]);
  }

  std::string draft_words(const Batch& batch, const Row& row) {
    const int32_t drafts = row.end_token - row.first_token - 1;
    if (drafts == 0 || drafts > declaration_.draft_tokens) return "";
    const auto right = std::ranges::count(
        std::span(batch.queries).subspan(row.first_token + 1, drafts), true, &Query::is_true);
    reach_if(right > 0, situations::kRightDraft);
    reach_if(right < drafts, situations::kWrongDraft);
    return StrCat(" (", right, " of ", counted(drafts, "draft"), " right)");
  }

  void note_hit(const Request& request, int32_t hit_tokens) {
    reach(situations::kHit);
    reach_if(request.has_run, situations::kResumedWithAHit);
    reach_if(declaration_.has_states, situations::kStateFromAHit);
    reach_if(std::ranges::any_of(judge_.requests,
                                 [&](const auto& one) {
                                   const Request& other = one.second;
                                   return &other != &request && other.is_running &&
                                          other.prefix(hit_tokens - 1) ==
                                              request.prefix(hit_tokens - 1);
                                 }),
             situations::kHitOfALiveRequest);
  }

  void check_owed_hit(const Query& first) {
    const Request& request = *first.request;
    if (request.has_run || request.owed_hit_tokens == 0) return;
    reach(situations::kOwedHit);
    if (first.position >= request.owed_hit_tokens) return;
    violate(kHitsWhatIsOwed, "",
            mismatch(StrCat(request.name(), " shares a prefix with the prompt of ", request.owed_by,
                            ", and the pool has never been full"),
                     StrCat("a hit of at least ", counted(request.owed_hit_tokens, "token")),
                     StrCat("a hit of ", counted(first.position, "token"))));
  }

  Engine& engine_;
  Judge& judge_;
  const Declaration& declaration_;
  const Sizes& sizes_;
  Promises promises_;
  int64_t asked_blocks_ = 0;
  int64_t number_ = 0;
  std::vector<search::StoryLine> story_;
};

}  // namespace

search::Verdict serve(Engine& engine, Judge& judge, const Declaration& declaration,
                      const History& history) {
  search::Verdict verdict =
      Server(engine, judge, declaration, history.sizes).run(history.operations);
  judge.on_batch = nullptr;
  judge.on_preemption = nullptr;
  return verdict;
}

}  // namespace kvproof::engines
