#include "properties/manager/server.h"

#include <algorithm>

#include "base/words.h"
#include "properties/manager/declaration.h"

namespace kvproof::managers {
namespace {

void append(std::vector<Token>& script, const Tokens& tokens) {
  const std::vector<Token> flat = tokens.flatten();
  script.insert(script.end(), flat.begin(), flat.end());
}

template <class Part>
Part* part_of(Adapter& adapter, bool is_declared, const std::string& name) {
  if (!is_declared) return nullptr;
  if (auto* part = dynamic_cast<Part*>(&adapter)) return part;
  throw std::invalid_argument("declaration: it needs an adapter that also derives from " + name);
}

void set_script(Live& live, std::vector<Token> script) {
  live.script = std::move(script);
  live.digests = {kEmptyPrefix};
  live.digests.reserve(live.script.size() + 1);
  for (const Token token : live.script)
    live.digests.push_back(extended(live.digests.back(), token));
  live.certain_tokens = live.known_tokens();
  live.position = live.furthest_position = live.request.computed_tokens;
}

}  // namespace

Server::Server(Adapter& adapter, Declaration declaration, const Limits& limits, Notes& notes)
    : adapter_(adapter),
      manager_(dynamic_cast<ManagerAdapter*>(&adapter)),
      scheduler_(dynamic_cast<SchedulerAdapter*>(&adapter)),
      declaration_(std::move(declaration)),
      limits_(limits),
      checkpoints_(part_of<Checkpointer>(adapter, declaration_.reuses == Reuse::kCheckpoints,
                                         "Checkpointer")),
      rewinds_(part_of<Rewinder>(adapter, declaration_.rewinds, "Rewinder")),
      story_(notes.story),
      reached_(notes.reached),
      totals_(notes.totals),
      sizes_(notes.sizes),
      recorder_(notes.recorder),
      worker_(adapter, declaration_, limits, reached_),
      promises_(declaration_) {
  if (manager_ == nullptr && scheduler_ == nullptr) {
    throw std::invalid_argument("an adapter must be a ManagerAdapter or a SchedulerAdapter");
  }
  if (declaration_.events) router_.emplace(declaration_.groups[0].block_tokens, reached_);
  if (auto* connector = part_of<Connector>(adapter, declaration_.transfers, "Connector"))
    transfers_.emplace(*connector, declaration_, worker_, story_, reached_);
}

Live* Server::find(std::optional<int64_t> id) {
  const auto found = id ? lives_.find(*id) : lives_.end();
  return found == lives_.end() ? nullptr : &found->second;
}

Tokens Server::in_vocabulary(const Tokens& tokens) const {
  if (declaration_.vocabulary == 0) return tokens;
  Tokens known;
  for (const Token token : tokens.flatten())
    known.append(TokenRun{token % declaration_.vocabulary, 1});
  return known;
}

Live& Server::create(Request request, std::vector<Token> script) {
  Live& live = lives_[request.id];
  live = {std::move(request)};
  set_script(live, std::move(script));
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
  if (in_flight_) std::erase_if(*in_flight_, [&](const Row& row) { return row.live == &live; });
  if (recorder_ != nullptr) recorder_->forget(live);
  live.request.computed_tokens = live.request.in_flight_tokens = 0;
  live.position = live.right_drafts = 0;
  live.certain_tokens = live.known_tokens();
  live.request.drafts.clear();
}

void Server::release(Live& live, Ending ending) {
  if (live.is_running || scheduler_ != nullptr) {
    ++totals_[kOperations];
    calling("free", &live, [&] { adapter_.free(live.request, ending); });
  } else if (live.may_be_remembered) {
    calling("drop", &live, [&] { manager_->drop(live.request); });
  }
  live.may_be_remembered = true;
  stop_running(live);
  if (ending == Ending::kPreempted) return;
  auto node = lives_.extract(lives_.find(live.request.id));
  if (transfers_) departed_.insert_or_assign(node.key(), std::move(node.mapped()));
}

void Server::apply(const Arrive& arrive) {
  if (find(arrive.request) != nullptr) return;
  Arrive known = arrive;
  if (!declaration_.salts) known.scope.salt.reset();
  if (!declaration_.adapters) known.scope.adapter.reset();
  if (!declaration_.images) known.images.clear();
  if (!declaration_.remote) known.remote_tokens = 0;
  known.prompt = in_vocabulary(known.prompt);
  known.output = in_vocabulary(known.output);
  story_.tell_arrival(known);
  Request request{known.request, known.scope, known.priority, known.prompt.flatten(),
                  known.prompt.size()};
  if (known.scope.adapter) request.adapter_name = absl::StrCat("lora", *known.scope.adapter % 2);
  request.images = known.images;
  request.remote_tokens = known.remote_tokens;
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
  if (declaration_.forks) complete_the_step_in_flight();
  const Live* parent = find(fork.request);
  if (!declaration_.forks || parent == nullptr || !parent->is_decoding ||
      find(fork.child) != nullptr || std::ssize(running_) >= limits_.max_requests) {
    return;
  }
  Request request = parent->request;
  request.id = fork.child;
  request.tokens.pop_back();
  std::vector<Token> script = request.tokens;
  append(script,
         in_vocabulary(fork.output).slice(0, limits_.max_model_len - request.computed_tokens));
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

void Server::apply(const Rewind& rewind) {
  if (!declaration_.rewinds) return;
  complete_the_step_in_flight();
  Live* live = find(rewind.request);
  if (live == nullptr) return;
  Request& request = live->request;
  int32_t kept = std::min({rewind.kept, live->known_tokens(), limits_.max_model_len - 1});
  for (const Image& image : request.images) {
    if (image.position < kept) kept = std::max(kept, image.position + image.tokens);
  }
  std::erase_if(request.images, [&](const Image& image) { return image.position >= kept; });
  const Tokens added = in_vocabulary(rewind.prompt).slice(0, limits_.max_model_len - 1 - kept);
  request.tokens.resize(kept);
  append(request.tokens, added);
  request.prompt_tokens = live->known_tokens();
  request.remote_tokens = std::min(request.remote_tokens, kept);
  std::vector<Token> script = request.tokens;
  append(script,
         in_vocabulary(rewind.output).slice(0, limits_.max_model_len - request.prompt_tokens));
  story_.tell(live->name(), " keeps ", kept, " tokens and adds ", properties::words(added));

  const int32_t most = std::min({request.computed_tokens, kept, live->known_tokens() - 1});
  int32_t computed = 0;
  if (live->is_running || live->may_be_remembered || scheduler_ != nullptr) {
    ++totals_[kOperations];
    computed = calling("rewind", live, [&] { return rewinds_->rewind(request, kept); });
  }
  if (live->is_running && (computed < 0 || computed > most)) {
    throw Broken{"MGR-1", properties::mismatch(live->name() + ", after its rewind",
                                               absl::StrCat("0 to ", most, " computed tokens"),
                                               absl::StrCat(computed))};
  }
  if (live->is_running) ++reached_["a request is rewound"];
  request.computed_tokens = live->is_running ? computed : 0;
  live->is_decoding = false;
  set_script(*live, std::move(script));
  worker_.forget(*live);
  // A manager may take blocks out of its cache, so as to write them in place.
  promises_.forget_all();
  unseen_allocations_ += blocks_for(declaration_, live->known_tokens());
}

void Server::drain() {
  // A pool counts as tried up to the size that the tokens would have filled.
  sizes_[search::kPoolBlocks] =
      std::min(worker_.capacity(0), totals_[kComputedTokens] / smallest_block_tokens(declaration_));
  while (!lives_.empty()) apply(Abort{lives_.begin()->first});
  // What a manager does with transfers shows only in further steps.
  for (int32_t idle = 0; transfers_ && idle < kMostLateSteps; ++idle) {
    if (idle > 1 && transfers_->is_idle()) break;
    apply(Step{});
  }
  for (int32_t idle = 0; !worker_.all_blocks_are_free(); ++idle) {
    if (idle == kMostLateSteps) worker_.report_leak();
    apply(Step{});
    story_.end();
  }
  if (transfers_) transfers_->check_for_leaks();
}

void Server::show() { recorder_->show_pools(worker_); }

}  // namespace kvproof::managers
