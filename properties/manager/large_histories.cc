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

int32_t whole_periods(const Declaration& declaration, int32_t tokens) {
  const int32_t period = period_tokens(declaration);
  return ceil_div(tokens, period) * period;
}

int32_t pool_of(int64_t blocks) {
  return static_cast<int32_t>(std::min<int64_t>(blocks + 1, std::numeric_limits<int32_t>::max()));
}

void add_steps(History& history, int64_t count) {
  history.operations.insert(history.operations.end(), count, Step{});
}

Tokens run(int64_t first, int32_t count) {
  return Tokens(TokenRun{static_cast<Token>(first % (1 << 30)), count});
}

}  // namespace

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
