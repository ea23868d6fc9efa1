#include <algorithm>
#include <numeric>

#include "properties/manager/declaration.h"
#include "properties/manager/generator.h"

namespace kvproof::managers {
namespace {

// What an admitted request holds, with no margin.
int32_t blocks_held(const Declaration& declaration, int32_t tokens, properties::Dice& dice) {
  std::vector<int32_t> blocks(pool_count(declaration));
  for (const Group& group : declaration.groups) {
    const int32_t kept = group.window_tokens > 0 && dice.percent(50)
                             ? std::min(tokens, group.window_tokens + group.sink_tokens)
                             : tokens;
    blocks[group.pool] +=
        is_paged(group.kind) ? ceil_div(kept, group.block_tokens) : 1 + declaration.draft_tokens;
  }
  return std::ranges::max(blocks);
}

// Each ends a few tokens before it needs another block. The first is mostly the longest, so that it
// is still being computed when the others grow. Some share a system prompt.
std::vector<Arrive> long_prompts(const Declaration& declaration, properties::Dice& dice) {
  const int32_t period = period_tokens(declaration);
  const int32_t unit = std::max(period, 4);
  const int32_t shared = dice.percent(20) ? period * dice.between(1, 2) : 0;
  const int32_t count = dice.between(2, 5);
  const int32_t most_later_periods = dice.one_of({2, 2, 4});
  // Engines differ in whether the low or the high number goes first.
  const int32_t order = dice.between(0, 5);
  const int32_t most_short_tokens = dice.one_of({0, 2, 2, 2});
  const bool are_remote = declaration.remote && dice.percent(most_short_tokens == 0 ? 90 : 30);
  std::vector<Arrive> arrivals;
  for (int32_t request = 0; request < count; ++request) {
    const int32_t periods =
        request == 0 || are_remote ? dice.between(4, 11) : dice.between(1, most_later_periods);
    Tokens prompt(TokenRun{0, shared});
    prompt.append(
        TokenRun{1000 * (request + 1), unit * periods - dice.between(0, most_short_tokens)});
    const int32_t priority = order < 3 ? count - request : order < 5 ? request : dice.between(0, 2);
    arrivals.push_back({request, prompt, Tokens(TokenRun{500, dice.between(2, 6)}), {}, priority});
    if (are_remote) arrivals.back().remote_tokens = prompt.size();
  }
  return arrivals;
}

}  // namespace

History under_pressure(const Declaration& declaration, properties::Dice& dice) {
  const std::vector<Arrive> arrivals = long_prompts(declaration, dice);
  const auto count = static_cast<int32_t>(arrivals.size());
  History history;
  const auto add_steps = [&](int32_t steps) {
    for (; steps > 0; --steps) history.operations.emplace_back(random_step(declaration, dice));
  };
  int32_t longest = 0;
  int32_t held = 0;
  for (const Arrive& arrive : arrivals) {
    longest = std::max(longest, arrive.prompt.size() + arrive.output.size());
    held += blocks_held(declaration, arrive.prompt.size(), dice);
    history.operations.emplace_back(arrive);
    // Those that wait for another engine hold their blocks together, and cannot be preempted.
    if (arrive.remote_tokens > 0) continue;
    add_steps(arrive.request == 0 ? dice.one_of({1, 1, 1, 2}) : dice.one_of({0, 0, 1}));
  }
  add_steps(dice.between(1, 6));
  // What a preemption has left in the cache shows when it is hit.
  Arrive again = dice.one_of(arrivals);
  again.request = count;
  again.prompt.append(again.output.slice(0, again.output.size() - 1));
  again.output = again.output.slice(0, 1);
  if (dice.percent(30)) history.operations.emplace_back(again);
  // A scheduler may go on waiting for the request that it has just preempted another for.
  if (dice.percent(25)) {
    const int32_t spared = dice.between(0, count - 1);
    for (int32_t request = 0; request < count; ++request) {
      if (request != spared) history.operations.emplace_back(Abort{request});
    }
  }
  history.operations.emplace_back(Finish{});

  longest += declaration.draft_tokens;
  const auto need = static_cast<int32_t>(blocks_for(declaration, longest));
  const int32_t least =
      std::max(declaration.chunk_alignment, (count + 1) * (1 + declaration.draft_tokens));
  history.limits = {1 + std::max(need, held + dice.one_of({-2, -1, 0, 0, 0, 1, 2})), count + 1,
                    longest,
                    std::max(least, dice.one_of({longest / 4, longest / 2, count * longest}))};
  return history;
}

History returning_prompts(const Declaration& declaration, properties::Dice& dice) {
  const int32_t period = period_tokens(declaration);
  std::vector<int32_t> lengths(dice.between(2, 4));
  for (int32_t& length : lengths) length = period * dice.between(1, 5) + dice.between(0, 2);
  const int32_t longest = std::ranges::max(lengths) + 6 + declaration.draft_tokens;
  const auto need = static_cast<int32_t>(blocks_for(declaration, longest));
  History history{{1 + need + dice.between(0, need), 4, longest, 2 * longest}};
  const int32_t count = dice.between(6, 14);
  int32_t which = 0;
  for (int32_t request = 0; request < count; ++request) {
    if (dice.percent(declaration.transfers ? 85 : 50))
      which = dice.between(0, std::ssize(lengths) - 1);
    Arrive arrive{request,
                  Tokens(TokenRun{1000 * which, lengths[which]}),
                  Tokens(TokenRun{500, dice.between(1, 6)}),
                  {},
                  dice.between(0, 2)};
    if (declaration.remote && dice.percent(30)) arrive.remote_tokens = lengths[which];
    history.operations.emplace_back(arrive);
    for (int32_t steps = dice.between(0, 3); steps > 0; --steps) {
      Step step = random_step(declaration, dice);
      if (declaration.aborts_scheduled && dice.percent(15)) step.abort_scheduled = request;
      if (declaration.aborts_executing && dice.percent(10)) step.abort_executing = request;
      history.operations.emplace_back(step);
    }
    // Whoever has just arrived is the likeliest to have a transfer under way.
    const int64_t recent = std::max(request - dice.one_of({0, 0, 1}), 0);
    if (dice.percent(30)) history.operations.emplace_back(Preempt{recent});
    if (dice.percent(25)) history.operations.emplace_back(Abort{recent});
    if (dice.percent(20) || request == count - 1) history.operations.emplace_back(Finish{});
  }
  return history;
}

}  // namespace kvproof::managers
