#include <algorithm>
#include <limits>

#include "properties/manager/declaration.h"
#include "properties/manager/generator.h"

namespace kvproof::managers {
namespace {

constexpr int32_t kChunkTokens = 8192;
constexpr int32_t kOutputTokens = 32;
// For a scheduler that ends a chunk early, or lets a request wait a step.
constexpr int32_t kSpareSteps = 8;

int32_t pool_of(int64_t blocks) {
  return static_cast<int32_t>(std::min<int64_t>(blocks + 1, std::numeric_limits<int32_t>::max()));
}

void add_steps(History& history, int64_t count) {
  history.operations.insert(history.operations.end(), count, Step{});
}

Tokens run(int64_t first, int32_t count) {
  return Tokens(TokenRun{static_cast<Token>(first % (1 << 30)), count});
}

// Prompts double in length. The last is hit in full, and then with its end changed.
History long_prompts(const Declaration& declaration, properties::Dice& dice, int32_t least) {
  const int32_t chunk = whole_periods(declaration, dice.one_of({1024, 1500, 2048}));
  const int32_t length = least + dice.between(1, least / 16);
  const int32_t longest = length + 4 + declaration.draft_tokens;
  History history{{pool_of(3 * blocks_for(declaration, longest)), 2, longest, chunk}};
  Tokens changed = run(0, length - 2 * period_tokens(declaration));
  changed.append(run(changed.size() + 1, length - changed.size()));
  int64_t request = 0;
  const auto serve = [&](const Tokens& prompt) {
    history.operations.emplace_back(Arrive{request++, prompt, run(0, 4)});
    add_steps(history, prompt.size() / chunk + kSpareSteps);
  };
  for (int32_t shorter = 1 << 13; shorter < least; shorter *= 2) serve(run(shorter, shorter));
  for (const Tokens& prompt : {run(0, length), run(0, length), changed}) serve(prompt);
  return history;
}

// Requests arrive in waves and all hold their blocks at once, so that any allocator gets to high
// ids. They share a first block, and some come back.
History crowd(const Declaration& declaration, properties::Dice& dice, int32_t least_requests,
              int32_t most_blocks) {
  constexpr int32_t kMostTokens = 1'200'000;
  constexpr int32_t kWaves = 4;
  const int32_t period = period_tokens(declaration);
  const int32_t block = smallest_block_tokens(declaration);
  const int32_t length =
      whole_periods(declaration, std::min(most_blocks * block, kMostTokens / least_requests)) +
      period;
  const int32_t requests =
      std::clamp(4 * kMostTokens / length, 2, least_requests + dice.between(1, 12));
  const int32_t longest = length + 2 * kWaves + declaration.draft_tokens;
  const int64_t blocks = requests * blocks_for(declaration, longest);
  const int64_t past_16_bits = most_blocks > 2 ? std::min(70'000, (1 << 26) / block) : 0;
  History history{
      {pool_of(std::max(blocks, past_16_bits)), requests, longest,
       static_cast<int32_t>(std::min<int64_t>(int64_t{requests} * longest, kMaxModelLen))}};
  const auto arrive = [&](int64_t request, int32_t whose, int32_t output) {
    Tokens prompt = run(0, period);
    prompt.append(run(1000 + whose, length - period + whose % 2));
    history.operations.emplace_back(Arrive{request, prompt, run(0, output)});
  };
  const int32_t wave = ceil_div(requests, kWaves);
  for (int32_t request = 0; request < requests; ++request) {
    arrive(request, request, kWaves + 2 - ceil_div(request, wave) + request % 2);
    if (request % wave == 0) add_steps(history, 1);
  }
  add_steps(history, kSpareSteps);
  for (int32_t whose = requests - 1; whose >= 0; whose -= 8) arrive(requests + whose, whose, 1);
  add_steps(history, 3);
  return history;
}

struct Large {
  History (*make)(const Declaration&, properties::Dice&);
  search::Seconds time;
};

constexpr Large kLarge[] = {
    {[](auto& declared, auto& dice) { return long_prompts(declared, dice, 1 << 12); },
     search::Seconds(2)},
    {[](auto& declared, auto& dice) { return crowd(declared, dice, 260, 2); }, search::Seconds(2)},
    {[](auto& declared, auto& dice) { return long_prompts(declared, dice, 1 << 16); },
     search::Seconds(1.5)},
    {[](auto& declared, auto& dice) { return crowd(declared, dice, 1030, 64); },
     search::Seconds(3)}};

const Large* large_at(uint64_t index) {
  constexpr uint64_t kFirst = 24;
  constexpr uint64_t kRound = 4000;
  const uint64_t number = index % kRound - kFirst;
  return number < std::size(kLarge) ? &kLarge[number] : nullptr;
}

}  // namespace

std::optional<search::Seconds> time_for_large_history(uint64_t index) {
  const Large* large = large_at(index);
  return large == nullptr ? std::nullopt : std::optional(large->time);
}

History large_history(const Declaration& declaration, properties::Dice& dice, uint64_t index) {
  return large_at(index)->make(declaration, dice);
}

History longest_context(const Declaration& declaration, int32_t tokens) {
  const int32_t chunk = whole_periods(declaration, kChunkTokens);
  const int32_t output = std::min(kOutputTokens, tokens - 1);
  History history{{pool_of(3 * blocks_for(declaration, tokens)), 2, tokens, chunk}};
  for (const int64_t request : {0, 1}) {
    history.operations.emplace_back(Arrive{request, run(0, tokens - output), run(request, output)});
    add_steps(history, tokens / chunk + output + kSpareSteps);
  }
  return history;
}

History most_requests(const Declaration& declaration, int32_t requests) {
  const int32_t shared = whole_periods(declaration, 512);
  const int32_t own = 2 * period_tokens(declaration);
  const int32_t longest = shared + own + 2 * kOutputTokens;
  History history{
      {pool_of(requests * blocks_for(declaration, longest)), requests, longest,
       static_cast<int32_t>(std::min<int64_t>(int64_t{requests} * longest, kMaxModelLen))}};
  for (int32_t request = 0; request < requests; ++request) {
    Tokens prompt = run(0, shared);
    prompt.append(run(request, 1 + request % own));
    history.operations.emplace_back(Arrive{request, prompt, run(0, kOutputTokens + request % 8)});
    if (request == 0) add_steps(history, 2);
  }
  add_steps(history, kOutputTokens + 2 * kSpareSteps);
  return history;
}

History largest_pool(const Declaration& declaration, int32_t blocks) {
  const int64_t tokens = int64_t{blocks} * smallest_block_tokens(declaration);
  const int32_t length = whole_periods(
      declaration, static_cast<int32_t>(std::clamp<int64_t>(tokens / 64, 1, 1 << 16)));
  History history{{blocks, 4, length + 3, 2 * length + 4 + declaration.draft_tokens}};
  const int64_t count = tokens * 5 / 4 / length;
  for (int64_t fresh = 0, request = 0; fresh < count; ++request) {
    const int64_t first = request % 8 == 7 ? fresh * (request % 5) / 5 : fresh++;
    history.operations.emplace_back(Arrive{request, run(first, length + 1), run(0, 2)});
    add_steps(history, 2);
  }
  add_steps(history, kSpareSteps);
  return history;
}

}  // namespace kvproof::managers
