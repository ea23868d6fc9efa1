#include "properties/manager/server.h"

#include <algorithm>

#include "properties/manager/declaration.h"

namespace kvproof::managers {
namespace {

using search::raise_to;

void append(std::vector<Token>& script, const Tokens& tokens) {
  const std::vector<Token> flat = tokens.flatten();
  script.insert(script.end(), flat.begin(), flat.end());
}

std::map<std::string, int64_t> sorted(const Tally& tally) {
  std::map<std::string, int64_t> counts;
  for (const auto& [name, count] : tally) counts.emplace(name, count);
  return counts;
}

}  // namespace

Server::Server(Adapter& adapter, Declaration declaration, const Limits& limits, Notes& notes)
    : adapter_(adapter),
      manager_(dynamic_cast<ManagerAdapter*>(&adapter)),
      scheduler_(dynamic_cast<SchedulerAdapter*>(&adapter)),
      declaration_(std::move(declaration)),
      limits_(limits),
      story_(notes.story),
      reached_(notes.reached),
      totals_(notes.totals),
      sizes_(notes.sizes),
      worker_(adapter, declaration_, limits, reached_),
      promises_(declaration_) {
  if (manager_ == nullptr && scheduler_ == nullptr) {
    throw std::invalid_argument("an adapter must be a ManagerAdapter or a SchedulerAdapter");
  }
  if (declaration_.events) router_.emplace(declaration_.groups[0].block_tokens, reached_);
}

Live* Server::find(std::optional<int64_t> id) {
  const auto found = id ? lives_.find(*id) : lives_.end();
  return found == lives_.end() ? nullptr : &found->second;
}

Live& Server::create(Request request, std::vector<Token> script) {
  Live& live = lives_[request.id];
  live = {std::move(request), std::move(script), {kEmptyPrefix}};
  live.digests.reserve(live.script.size() + 1);
  for (const Token token : live.script)
    live.digests.push_back(extended(live.digests.back(), token));
  live.holdings.resize(declaration_.groups.size());
  return live;
}

void Server::start_running(Live& live) {
  live.is_running = true;
  running_.push_back(&live);
}

void Server::stop_running(Live& live) {
  worker_.forget(live);
  std::erase(running_, &live);
  live.is_running = live.is_decoding = false;
  live.request.computed_tokens = live.right_drafts = 0;
  live.request.drafts.clear();
}

void Server::release(Live& live, Ending ending) {
  if (live.is_running || scheduler_ != nullptr) {
    ++totals_[kOperations];
    calling("free", &live, [&] { adapter_.free(live.request, ending); });
  } else if (live.was_freed) {
    calling("drop", &live, [&] { manager_->drop(live.request); });
  }
  live.was_freed = true;
  stop_running(live);
  if (ending != Ending::kPreempted) lives_.erase(lives_.find(live.request.id));
}

void Server::apply(const Arrive& arrive) {
  if (find(arrive.request) != nullptr) return;
  Arrive known = arrive;
  if (!declaration_.salts) known.scope.salt.reset();
  if (!declaration_.adapters) known.scope.adapter.reset();
  story_.tell_arrival(known);
  Request request{known.request, known.scope, known.priority, known.prompt.flatten(),
                  known.prompt.size()};
  std::vector<Token> script = request.tokens;
  append(script, known.output);
  const Live& live = create(std::move(request), std::move(script));
  if (scheduler_ != nullptr) calling("add", &live, [&] { scheduler_->add(live.request); });
}

void Server::apply(const Preempt& preempt) {
  Live* live = find(preempt.request);
  if (live == nullptr || !live->is_running || manager_ == nullptr) return;
  story_.tell(live->name(), " is preempted");
  ++reached_["a request is preempted"];
  release(*live, Ending::kPreempted);
}

void Server::apply(const Abort& abort) {
  Live* live = find(abort.request);
  if (live == nullptr) return;
  story_.tell(live->name(), " is aborted");
  if (live->is_running) ++reached_["a request is aborted between steps"];
  release(*live, Ending::kAborted);
}

void Server::apply(const Fork& fork) {
  const Live* parent = find(fork.request);
  if (!declaration_.forks || parent == nullptr || !parent->is_decoding ||
      find(fork.child) != nullptr || std::ssize(running_) >= limits_.max_requests) {
    return;
  }
  Request request = parent->request;
  request.id = fork.child;
  request.tokens.pop_back();
  std::vector<Token> script = request.tokens;
  append(script, fork.output.slice(0, limits_.max_model_len - request.computed_tokens));
  // Its first token is sampled already, and must not be its last.
  if (std::ssize(script) < request.computed_tokens + 2) return;
  request.tokens.push_back(script[request.computed_tokens]);
  Live& child = create(std::move(request), std::move(script));
  story_.tell(parent->name(), " forks ", child.name());
  ++totals_[kOperations];
  if (!calling("fork", parent, [&] { return adapter_.fork(parent->request, child.request); })) {
    story_.tell("  which is refused");
    lives_.erase(fork.child);
    return;
  }
  ++reached_["a request is forked"];
  unseen_allocations_ += blocks_for(declaration_, child.known_tokens());
  start_running(child);
  child.is_decoding = true;
}

void Server::abort_among(std::vector<Row>& rows, std::optional<int64_t> id, const char* situation) {
  Live* live = find(id);
  if (std::erase_if(rows, [&](const Row& row) { return row.live == live; }) == 0) return;
  story_.tell("  ", live->name(), ": ", situation);
  ++reached_[situation];
  unseen_allocations_ += blocks_for(declaration_, live->known_tokens());
  release(*live, Ending::kAborted);
}

void Server::commit(const Row& row) {
  Live& live = *row.live;
  Request& request = live.request;
  const int32_t kept = row.kept_end();
  const bool had_drafts = row.end > live.known_tokens();
  if (kept > live.known_tokens()) ++reached_["a draft is accepted"];
  if (live.is_decoding) ++reached_["a request decodes"];
  if (kept < row.end) ++reached_["a draft is rejected"];
  totals_[kComputedTokens] += kept - row.start;
  raise_to(sizes_[search::kContextTokens], kept);
  request.computed_tokens = kept;
  request.drafts.clear();
  live.right_drafts = 0;
  live.is_decoding = kept >= live.known_tokens();
  if (live.is_decoding) {
    request.tokens.insert(request.tokens.end(), live.script.begin() + live.known_tokens(),
                          live.script.begin() + kept + 1);
    request.is_finished = request.tokens.size() == live.script.size();
  }
  calling("commit", &live, [&] { adapter_.commit(request); });
  promises_.note(row, had_drafts);
}

void Server::apply(const Step& step) {
  story_.tell("step ", ++step_);
  propose_drafts(step);
  calling("begin_step", nullptr, [&] { adapter_.begin_step(); });
  std::vector<Row> rows = manager_ != nullptr ? schedule(step) : take_schedule();
  if (declaration_.aborts_scheduled) {
    abort_among(rows, step.abort_scheduled, "a scheduled request is aborted");
  }
  std::vector<Worker::Placement> placements;
  placements.reserve(rows.size());
  for (const Row& row : rows) {
    placements.push_back(worker_.place(row));
    story_.tell_row(row, placements.back(), declaration_);
  }
  worker_.execute(step_, rows, placements, running_);
  for (size_t at = 0; at < rows.size(); ++at) {
    if (!rows[at].is_new) continue;
    judge_hit(rows[at]);
    if (router_) router_->note_hit(rows[at], placements[at].tables[0]);
  }
  raise_to(sizes_[search::kLiveRequests], std::ssize(running_));
  raise_to(sizes_[search::kWrittenBlocks], worker_.memory(0).written_count());

  if (declaration_.aborts_executing) {
    abort_among(rows, step.abort_executing, "an executing request is aborted");
  }
  for (const Row& row : rows) commit(row);
  calling("end_step", nullptr, [&] { adapter_.end_step(); });
  for (Live* live : running_) live->request.drafts.clear();
  for (const Row& row : rows) {
    if (!row.live->request.is_finished) continue;
    story_.tell("  ", row.live->name(), " finishes");
    ++reached_["a request finishes"];
    release(*row.live, Ending::kFinished);
  }
  if (router_) {
    router_->end_step(calling("events", nullptr, [&] { return adapter_.events(); }),
                      worker_.memory(declaration_.groups[0].pool));
  }
}

void Server::drain() {
  // A pool counts as tried up to the size that the tokens would have filled.
  sizes_[search::kPoolBlocks] =
      std::min(worker_.capacity(0), totals_[kComputedTokens] / smallest_block_tokens(declaration_));
  while (!lives_.empty()) apply(Abort{lives_.begin()->first});
  for (int32_t idle = 0; !worker_.all_blocks_are_free(); ++idle) {
    if (idle == kMostLateSteps) worker_.report_leak();
    apply(Step{});
    story_.end();
  }
}

search::Verdict serve(const Factory& factory, const History& history) {
  search::Verdict verdict;
  Server::Notes notes{Story(history)};
  int64_t begun = 0;
  try {
    const auto adapter = calling("factory", nullptr, [&] { return factory(history.limits); });
    Server server(*adapter, completed(adapter->declaration()), history.limits, notes);
    for (const Operation& operation : history.operations) {
      search::note_operation(++begun);
      notes.story.begin(begun);
      std::visit([&](const auto& op) { server.apply(op); }, operation);
    }
    notes.story.begin(0);
    server.drain();
  } catch (Broken& broken) {
    broken.operations = begun;
    broken.story = notes.story.lines();
    verdict.failure = std::move(broken);
  }
  verdict.operations = notes.totals[kOperations];
  verdict.has_checked = notes.totals[kComputedTokens] > 0;
  verdict.reached = sorted(notes.reached);
  verdict.sizes = std::move(notes.sizes);
  verdict.totals = sorted(notes.totals);
  return verdict;
}

}  // namespace kvproof::managers
