#include "properties/chooser.h"

#include <algorithm>
#include <limits>

namespace kvproof::properties {
namespace {

// A token is its position plus this times the number of its path, so prompts often agree.
constexpr Token kPathSpacing = 1000;
constexpr int32_t kPaths = 3;

// Draws are in statements of their own, or in braces, so that no compiler can reorder them.
class Chooser {
 public:
  Chooser(Dice& dice, const Habits& habits, const model::Cache& cache)
      : dice_(dice), habits_(habits), cache_(cache) {
    for (const auto& [id, request] : cache.requests) {
      const bool scheduled =
          cache.unsettled_step &&
          std::ranges::count(*cache.unsettled_step, std::optional(id), &StepRow::request) > 0;
      if (!scheduled) idle_.push_back(id);
    }
  }

  Operation choose() {
    if (dice_.percent(habits_.wild_chance)) return wild();
    if (cache_.unsettled_step && dice_.percent(idle_.empty() ? 70 : 30)) return Settle{};
    if (dice_.percent(habits_.probe_chance)) return probe();
    const bool has_row = std::ssize(cache_.requests) < cache_.config.max_requests;
    if (idle_.empty() || (has_row && dice_.percent(habits_.create_chance))) return create();
    return advance(dice_.one_of(idle_));
  }

 private:
  Operation advance(RequestId id) {
    const model::Request& request = cache_.requests.at(id);
    const int32_t history = request.history.size();
    const int32_t limit = cache_.config.max_model_len;
    if (dice_.percent(habits_.close_chance)) return Close{id};
    if (request.committing && dice_.percent(habits_.stop_chance)) return StopCommitting{id};
    if (!request.active) return Resume{id};
    if (dice_.percent(habits_.suspend_chance)) return Suspend{id};
    if (dice_.percent(habits_.shrink_chance))
      return Resize{id, length(history, request.capacity_tokens)};
    const bool has_news = request.committed_tokens < history;
    if (request.committing && dice_.percent(has_news ? habits_.commit_chance : 3)) {
      const int32_t tokens =
          dice_.percent(70) ? history : length(request.committed_tokens, history);
      return Commit{id, tokens, dice_.percent(habits_.stop_chance)};
    }
    if (history == limit ||
        (history == request.capacity_tokens && dice_.percent(habits_.close_chance))) {
      return Close{id};
    }
    if (history == request.capacity_tokens || dice_.percent(10)) {
      return Resize{id, std::min(limit, length(history + 1, history + habits_.reach_tokens))};
    }
    return cache_.unsettled_step ? Operation(Settle{}) : step(id);
  }

  Step step(RequestId first) {
    Step step{.settles = !dice_.percent(habits_.unsettled_chance)};
    const auto insert = [&](StepRow row) {
      step.rows.insert(step.rows.begin() + dice_.between(0, static_cast<int32_t>(step.rows.size())),
                       std::move(row));
    };
    for (const RequestId id : idle_) {
      const model::Request& request = cache_.requests.at(id);
      const int32_t history = request.history.size();
      const bool has_room = history < request.capacity_tokens;
      if (!request.active || (id != first && !dice_.percent(has_room ? 50 : 10))) continue;
      const int32_t end = !has_room           ? history
                          : dice_.percent(20) ? history + 1
                          : dice_.percent(40) ? request.capacity_tokens
                                              : length(history + 1, request.capacity_tokens);
      insert({id, extended({request.history, request.scope}, end).slice(history, end)});
    }
    while (dice_.percent(habits_.padding_chance))
      insert({{}, Tokens(TokenRun{0, dice_.between(0, 3)})});
    return step;
  }

  Probe probe() {
    Prefix prefix{{}, dice_.one_of(habits_.scopes)};
    if (!cache_.published.empty() && dice_.percent(75)) {
      const Prefix& known = dice_.one_of(cache_.published).first.prefix;
      prefix.tokens =
          dice_.percent(75) ? known.tokens : known.tokens.slice(0, length(0, known.tokens.size()));
      if (dice_.percent(85)) prefix.scope = known.scope;
    }
    const int32_t longer = prefix.tokens.size() + dice_.between(0, 2 * cache_.config.block_tokens);
    Probe probe{extended(prefix, std::min(longer, cache_.config.max_model_len)), prefix.scope};
    if (dice_.percent(25)) probe.limit = length(0, probe.prompt.size());
    return probe;
  }

  Create create() {
    RequestId id{0};
    while (cache_.requests.contains(id)) ++id.value;
    return {id, probe(), dice_.one_of(habits_.priorities)};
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

  static void go_straight(Tokens& tokens, int32_t end) {
    const Token next = tokens.empty() ? 0 : tokens.runs().back().first + tokens.runs().back().count;
    tokens.append(TokenRun{next, end - tokens.size()});
  }

  Dice& dice_;
  const Habits& habits_;
  const model::Cache& cache_;
  std::vector<RequestId> idle_;  // Those that are not in an unsettled step.
};

}  // namespace

Habits random_habits(Dice& dice, int32_t reach_tokens) {
  const auto sometimes = [&](int32_t most) { return dice.percent(50) ? 0 : dice.between(1, most); };
  Habits habits{.reach_tokens = reach_tokens,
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
  return habits;
}

Operation choose_operation(Dice& dice, const Habits& habits, const model::Cache& cache) {
  return Chooser(dice, habits, cache).choose();
}

}  // namespace kvproof::properties
