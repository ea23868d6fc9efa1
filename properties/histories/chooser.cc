#include "properties/histories/chooser.h"

#include <algorithm>
#include <limits>

#include "model/operations.h"
#include "model/room.h"

namespace kvproof::properties {
namespace {

// A token is its position plus this times the number of its path, so prompts often agree.
constexpr Token kPathSpacing = 1000;
constexpr int32_t kPaths = 3;
constexpr size_t kMostStepsInFlight = 3;

// Draws are in statements of their own, or in braces, so that no compiler can reorder them.
class Chooser {
 public:
  Chooser(Dice& dice, const Habits& habits, const model::Cache& cache)
      : dice_(dice), habits_(habits), cache_(cache) {
    overlaps_ = !cache.unsettled_steps.empty() && dice.percent(habits.overlap_chance);
    for (const auto& [id, request] : cache.requests) {
      const bool is_free = overlaps_ || model::rows_in_flight(cache, id).empty();
      if (is_free && request.leaving == model::Leaving::kNo) idle_.push_back(id);
    }
  }

  Operation choose() {
    if (dice_.percent(habits_.wild_chance)) return wild();
    if (!cache_.unsettled_steps.empty() && dice_.percent(idle_.empty() ? 70 : 25)) return Settle{};
    if (dice_.percent(habits_.probe_chance)) return probe();
    if (dice_.percent(habits_.failure_chance)) return FailAllocation{dice_.one_of({0, 0, 1, 2, 5})};
    if (idle_.empty() || (has_row() && dice_.percent(habits_.create_chance))) {
      return Create{new_id(), probe(), dice_.one_of(habits_.priorities)};
    }
    return advance(dice_.one_of(idle_));
  }

 private:
  bool has_row() const { return std::ssize(cache_.requests) < cache_.config.max_requests; }

  RequestId new_id() const {
    RequestId id{0};
    while (cache_.requests.contains(id)) ++id.value;
    return id;
  }

  Operation advance(RequestId id) {
    const model::Request& request = cache_.requests.at(id);
    const int32_t history = request.history.size();
    const int32_t end = history + model::count_tokens_ahead(cache_, id);
    if (dice_.percent(habits_.close_chance)) return Close{id};
    if (request.committing && dice_.percent(habits_.stop_chance)) return StopCommitting{id};
    if (!request.active) {
      const bool is_hosted = !model::places_on_host(cache_.config, request).empty();
      return dice_.percent(is_hosted ? habits_.prefetch_chance : 0) ? Operation(Prefetch{id})
                                                                    : Resume{id};
    }
    if (dice_.percent(habits_.suspend_chance)) return Suspend{id};
    if (dice_.percent(habits_.shrink_chance))
      return Resize{id, length(end, request.capacity_tokens)};
    if (!request.drafts.empty() && dice_.percent(65))
      return Accept{id, dice_.between(0, request.drafts.size())};
    const bool has_news = request.committed_tokens < history;
    if (has_row() && end == history && history > 0 && dice_.percent(habits_.fork_chance))
      return Fork{id, new_id()};
    if (request.committing && dice_.percent(has_news ? habits_.commit_chance : 3)) {
      const int32_t tokens =
          dice_.percent(70) ? history : length(request.committed_tokens, history);
      return Commit{id, tokens, dice_.percent(habits_.stop_chance)};
    }
    if (!request.drafts.empty()) return Accept{id, dice_.between(0, request.drafts.size())};
    return grow(id, end);
  }

  // `end` is where its next step would start.
  Operation grow(RequestId id, int32_t end) {
    const int32_t capacity = cache_.requests.at(id).capacity_tokens;
    const int32_t limit = cache_.config.max_model_len;
    if (end == limit || (end == capacity && dice_.percent(habits_.close_chance))) return Close{id};
    if (end == capacity || dice_.percent(10)) {
      return Resize{id, std::min(limit, length(end + 1, end + habits_.reach_tokens))};
    }
    const size_t in_flight = cache_.unsettled_steps.size();
    const bool must_settle = in_flight >= (overlaps_ ? kMostStepsInFlight : 1);
    return must_settle || model::has_drafts(cache_, id) ? Operation(Settle{}) : step(id);
  }

  Step step(RequestId first) {
    Step step{.settles =
                  cache_.unsettled_steps.empty() && !dice_.percent(habits_.unsettled_chance)};
    const auto insert = [&](StepRow row) {
      step.rows.insert(step.rows.begin() + dice_.between(0, static_cast<int32_t>(step.rows.size())),
                       std::move(row));
    };
    for (const RequestId id : idle_) {
      const model::Request& request = cache_.requests.at(id);
      Tokens known = request.history;
      known.append(model::tokens_ahead(cache_, id));
      const bool has_room = known.size() < request.capacity_tokens;
      if (!request.active || model::has_drafts(cache_, id)) continue;
      if (id == first || dice_.percent(has_room ? 50 : 10)) insert(row(id, known));
    }
    while (dice_.percent(habits_.padding_chance))
      insert({{}, Tokens(TokenRun{0, dice_.between(0, 3)})});
    // A rank with no work keeps pace with the others by running nothing but padding.
    const auto is_real = [](const StepRow& one) { return one.request.has_value(); };
    if (!std::ranges::all_of(step.rows, is_real) && dice_.percent(10))
      std::erase_if(step.rows, is_real);
    return step;
  }

  StepRow row(RequestId id, const Tokens& known) {
    const model::Request& request = cache_.requests.at(id);
    const int32_t first = known.size();
    const int32_t capacity = request.capacity_tokens;
    const bool has_drafts = capacity - first > 1 && dice_.percent(habits_.draft_chance);
    const int32_t drafts =
        has_drafts ? dice_.between(1, std::min(cache_.config.draft_tokens, capacity - first - 1))
                   : 0;
    const int32_t end = first == capacity                     ? first
                        : dice_.percent(has_drafts ? 60 : 20) ? first + 1
                        : dice_.percent(40)                   ? capacity - drafts
                                            : length(first + 1, capacity - drafts);
    // Were a rejected draft always the token that follows after all, what it wrote would be right.
    const bool guesses_wrong = has_drafts && dice_.percent(60);
    Tokens tokens = extended({known, request.scope}, guesses_wrong ? end : end + drafts);
    if (guesses_wrong) tokens.append(TokenRun{end + kPathSpacing * kPaths, drafts});
    return {id, tokens.slice(first, end + drafts), drafts};
  }

  Probe probe() {
    Prefix prefix{{}, dice_.one_of(habits_.scopes)};
    if (!cache_.published.empty() && dice_.percent(75)) {
      const Prefix& known = dice_.one_of(cache_.published).first.prefix;
      prefix.tokens =
          dice_.percent(75) ? known.tokens : known.tokens.slice(0, length(0, known.tokens.size()));
      if (dice_.percent(85)) prefix.scope = known.scope;
      // A mutant may have items from its parent, and no habit of making any.
      const bool has_items = !prefix.tokens.items().empty() && !habits_.item_digests.empty();
      if (has_items && dice_.percent(30)) prefix.tokens = with_other_item(prefix.tokens);
    }
    const int32_t longer = prefix.tokens.size() + dice_.between(0, 2 * cache_.config.block_tokens);
    Probe probe{extended(prefix, std::min(longer, cache_.config.max_model_len)), prefix.scope};
    if (dice_.percent(25)) probe.limit = length(0, probe.prompt.size());
    return probe;
  }

  // The same tokens, with one item changed or taken out.
  Tokens with_other_item(const Tokens& tokens) {
    const int32_t position = dice_.one_of(tokens.items()).position;
    const Token token = tokens.slice(position, position + 1).runs()[0].first;
    Tokens changed = tokens.slice(0, position);
    dice_.percent(20) ? changed.append(TokenRun{token, 1})
                      : changed.append(token, dice_.one_of(habits_.item_digests));
    changed.append(tokens.slice(position + 1, tokens.size()));
    return changed;
  }

  // Any operation on any request, with numbers at and past the edges.
  Operation wild() {
    const RequestId id{dice_.between(0, cache_.config.max_requests)};
    const auto found = cache_.requests.find(id);
    const model::Request request =
        found == cache_.requests.end() ? model::Request{} : found->second;
    const int32_t history = request.history.size();
    const int32_t room = request.capacity_tokens - history;
    const int32_t limit = cache_.config.max_model_len;
    const int32_t edge =
        dice_.one_of({-1, 0, request.committed_tokens - 1, history - 1, history + 1, limit + 1,
                      std::numeric_limits<int32_t>::max()});
    const StepRow row{id, Tokens(TokenRun{history, dice_.one_of({0, 1, room + 1})})};
    if (dice_.percent(habits_.uses_features ? 40 : 0)) {
      const int32_t drafts =
          dice_.one_of({-1, 1, cache_.config.draft_tokens + 1, request.drafts.size() + 1});
      const RequestId other{dice_.between(0, cache_.config.max_requests)};
      return dice_.one_of<Operation>({Accept{id, drafts}, Fork{id, other}, Prefetch{id},
                                      FailAllocation{-1}, Step{{{id, row.tokens, drafts}}, false},
                                      Step{{row}, false}});
    }
    const Probe match{Tokens(TokenRun{0, dice_.one_of({0, limit, limit + 1})}), {}, edge};
    return dice_.one_of<Operation>(
        {Create{id, match, dice_.one_of({-1, 0, kMaxPriority, kMaxPriority + 1})}, match,
         Resume{id}, Suspend{id}, Resize{id, edge}, Step{{row}}, Step{{row, row}}, Step{}, Settle{},
         Commit{id, edge}, StopCommitting{id}, Close{id}});
  }

  // From `least` to `most`, and often a whole number of blocks.
  int32_t length(int32_t least, int32_t most) {
    const int32_t any = dice_.between(least, most);
    if (!dice_.percent(habits_.aligned_chance)) return any;
    const int32_t below = any - any % cache_.config.block_tokens;
    const int32_t above = below + cache_.config.block_tokens;
    return below >= least ? below : above <= most ? above : any;
  }

  // The prefix, grown to `end` tokens: along a path that others took, or straight on, or branching.
  Tokens extended(const Prefix& prefix, int32_t end) {
    Tokens tokens = prefix.tokens;
    if (dice_.percent(habits_.branch_chance)) {
      go_straight(tokens, dice_.between(tokens.size(), end));
      if (tokens.size() < end) {
        tokens.append(TokenRun{tokens.size() + kPathSpacing * dice_.between(0, kPaths - 1), 1});
      }
    } else {
      std::vector<const Tokens*> paths;
      const auto consider = [&](const Tokens& path) {
        if (path.size() > tokens.size() && path.starts_with(tokens)) paths.push_back(&path);
      };
      for (const auto& [key, published] : cache_.published) consider(key.prefix.tokens);
      for (const auto& [id, request] : cache_.requests) consider(request.history);
      if (!paths.empty()) tokens = dice_.one_of(paths)->slice(0, end);
    }
    go_straight(tokens, end);
    return tokens;
  }

  void go_straight(Tokens& tokens, int32_t end) {
    const Token next = tokens.empty() ? 0 : tokens.runs().back().first + tokens.runs().back().count;
    const Token shift = next - tokens.size();
    for (const int32_t position : habits_.item_positions) {
      if (position < tokens.size() || position >= end) continue;
      tokens.append(TokenRun{tokens.size() + shift, position - tokens.size()});
      tokens.append(position + shift, dice_.one_of(habits_.item_digests));
    }
    tokens.append(TokenRun{tokens.size() + shift, end - tokens.size()});
  }

  Dice& dice_;
  const Habits& habits_;
  const model::Cache& cache_;
  bool overlaps_ = false;
  std::vector<RequestId> idle_;  // Those that this operation may use.
};

void add_feature_habits(Dice& dice, const Geometry& geometry, Habits& habits) {
  const Config& config = geometry.config;
  const Features features = geometry.features;
  habits.uses_features = features.any();
  if (config.draft_tokens > 0) habits.draft_chance = dice.one_of({20, 50, 90});
  if (config.has_host_tier()) {
    habits.suspend_chance += dice.between(0, 15);
    habits.prefetch_chance = dice.one_of({0, 20, 50});
  }
  if (features[kForks]) habits.fork_chance = dice.between(5, 30);
  if (features[kInjectedFailure]) habits.failure_chance = dice.between(1, 6);
  if (features[kOverlap]) {
    habits.unsettled_chance = dice.one_of({40, 100});
    habits.overlap_chance = dice.one_of({50, 100});
  }
  if (features[kItems]) {
    habits.item_positions = {dice.between(0, config.block_tokens),
                             dice.between(config.block_tokens + 1, 3 * config.block_tokens)};
    // They differ in one bit, so that a key which leaves out any part of a digest shows.
    habits.item_digests.resize(3);
    for (const int32_t at : {1, 2}) {
      const uint32_t bit = dice.between(0, 255);
      habits.item_digests[at][bit / 8] = 1U << (bit % 8);
    }
  }
}

}  // namespace

Habits random_habits(Dice& dice, const Geometry& geometry) {
  const auto sometimes = [&](int32_t most) { return dice.percent(50) ? 0 : dice.between(1, most); };
  Habits habits{.reach_tokens = geometry.reach_tokens,
                .scopes = {{}},
                .priorities = {kDefaultPriority},
                .create_chance = dice.between(5, 25),
                .close_chance = dice.between(2, 14),
                .commit_chance = dice.one_of({15, 50, 90, 90}),
                .stop_chance = sometimes(8),
                .suspend_chance = sometimes(10),
                .shrink_chance = sometimes(8),
                .probe_chance = sometimes(6),
                .wild_chance = sometimes(10),
                .unsettled_chance = sometimes(50),
                .padding_chance = sometimes(40),
                .aligned_chance = dice.one_of({10, 60, 100}),
                .branch_chance = dice.one_of({5, 25, 60})};
  // An absent field differs from zero, and a salt from an adapter of the same value.
  if (dice.percent(35))
    habits.scopes = {{}, {.salt = 0}, {.adapter = 0}, {.salt = 1, .adapter = 0}};
  if (dice.percent(40)) habits.priorities = {0, kDefaultPriority, 64, kMaxPriority};
  add_feature_habits(dice, geometry, habits);
  return habits;
}

Operation choose_operation(Dice& dice, const Habits& habits, const model::Cache& cache) {
  return Chooser(dice, habits, cache).choose();
}

}  // namespace kvproof::properties
