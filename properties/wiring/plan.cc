#include "properties/wiring/plan.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/words.h"
#include "properties/histories/generator.h"

namespace kvproof::wiring {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr int32_t kChunkTokens = 8192;
constexpr size_t kMostShownSteps = 12;

std::string row_words(const ServedRow& row) {
  constexpr size_t kMostShownBlocks = 8;
  const model::BlockList& blocks = row.blocks.back();
  std::vector<std::string> ids;
  for (size_t at = 0; at < blocks.size(); ++at) {
    if (at == kMostShownBlocks / 2 && blocks.size() > kMostShownBlocks) {
      ids.emplace_back("...");
      at = blocks.size() - kMostShownBlocks / 2;
    }
    ids.push_back(blocks[at] == kNoBlock ? "released" : StrCat(blocks[at].value));
  }
  const int32_t first = row.batch.first_position.value;
  return StrCat(properties::words(row.request), " positions ", first, "..",
                first + row.batch.token_count - 1, " in blocks [", absl::StrJoin(ids, ", "), "]");
}

}  // namespace

Config config_of(const Shape& shape, int32_t blocks, int32_t requests) {
  const int32_t first = shape.reserves_block_zero ? 1 : 0;
  Config config{.block_tokens = shape.block_tokens,
                .max_model_len = shape.max_model_len,
                .max_requests = requests,
                .pools = {{first + blocks, first, {int64_t{4} * shape.block_tokens}}}};
  config.groups.push_back(
      {.name = "paged",
       .kind = shape.policy.window_tokens > 0 ? GroupKind::kWindow : GroupKind::kFull,
       .page_tokens = shape.block_tokens,
       .latent_bytes = 4,
       .window_tokens = shape.policy.window_tokens});
  // A state's block is allocated just as a ring's is, and needs no pooled group beside it.
  if (shape.policy.ring_tokens > 0) {
    config.groups.push_back({.name = "ring", .kind = GroupKind::kSsm, .state_bytes = 4});
  }
  const absl::Status status = validate(config);
  if (!status.ok()) throw std::invalid_argument(std::string(status.message()));
  return config;
}

History random_history(const Shape& shape, uint64_t seed, uint64_t index) {
  rc::Random random(rc::Random::Key{seed, index, 2, 0});
  properties::Dice dice(random.split());
  const int32_t blocks = dice.between(6, 20);
  const Config config = config_of(shape, blocks, dice.between(2, 6));
  return properties::generate_history(random, dice,
                                      {config, shape.block_tokens * dice.between(1, 3), 100});
}

History longest_request(const Shape& shape) {
  const RequestId id{0};
  History history{config_of(shape, shape.max_model_len / shape.block_tokens + 2, 1),
                  {Create{id}, Resume{id}}};
  const int32_t chunk = std::max(kChunkTokens / shape.block_tokens, 1) * shape.block_tokens;
  for (int32_t done = 0; done < shape.max_model_len;) {
    const int32_t count = std::clamp(shape.max_model_len - 1 - done, 1, chunk);
    history.operations.emplace_back(Resize{id, done + count});
    history.operations.emplace_back(Step{{{id, Tokens(TokenRun{done, count})}}});
    done += count;
  }
  return history;
}

Plan plan_of(const History& history) {
  Plan plan{history.config.pools[0].num_blocks, history.config.max_requests,
            contracts::served_steps(history)};
  for (ServedStep& step : plan.steps) {
    std::erase_if(step.rows, [](const ServedRow& row) {
      return row.blocks.empty() || row.batch.token_count == 0;
    });
  }
  std::erase_if(plan.steps, [](const ServedStep& step) { return step.rows.empty(); });
  return plan;
}

model::Positions readable(const Shape& shape, const ServedRow& row) {
  return model::holds(shape.policy, {row.batch.first_position, row.batch.token_count},
                      row.hit_tokens)
      .recent;
}

std::string plan_lines(const Plan& plan) {
  std::string text =
      StrCat("  steps, in a pool of ", properties::counted(plan.num_blocks, "block"), ":");
  const size_t hidden = plan.steps.size() - std::min(plan.steps.size(), kMostShownSteps);
  if (hidden > 0) StrAppend(&text, "\n    ...");
  for (size_t at = hidden; at < plan.steps.size(); ++at) {
    StrAppend(&text, "\n    ", at + 1, "  ",
              absl::StrJoin(plan.steps[at].rows, "; ", [](std::string* out, const ServedRow& row) {
                *out += row_words(row);
              }));
  }
  return text + "\n";
}

}  // namespace kvproof::wiring
