#include "properties/wiring/pipeline.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/words.h"
#include "properties/histories/generator.h"
#include "properties/histories/presets.h"
#include "properties/histories/shrinker.h"
#include "properties/search/rules.h"

namespace kvproof::contracts {
namespace {

using absl::StrAppend;
using absl::StrCat;
using properties::History;

constexpr int32_t kChunkTokens = 8192;
constexpr size_t kMostShownSteps = 12;

Config config_of(const PipelineShape& shape, int32_t blocks, int32_t requests) {
  const int32_t first = shape.reserves_block_zero ? 1 : 0;
  Config config{.block_tokens = shape.block_tokens,
                .max_model_len = shape.max_model_len,
                .max_requests = requests,
                .pools = {{first + blocks, first, {int64_t{4} * shape.block_tokens}}}};
  config.groups.push_back({.name = "paged",
                           .kind = shape.window_tokens > 0 ? GroupKind::kWindow : GroupKind::kFull,
                           .page_tokens = shape.block_tokens,
                           .latent_bytes = 4,
                           .window_tokens = shape.window_tokens});
  // A state's block is allocated just as a ring's is, and needs no pooled group beside it.
  if (shape.is_ring) {
    config.groups.push_back({.name = "ring", .kind = GroupKind::kSsm, .state_bytes = 4});
  }
  const absl::Status status = validate(config);
  if (!status.ok()) throw std::invalid_argument(std::string(status.message()));
  return config;
}

History random_history(const PipelineShape& shape, uint64_t seed, uint64_t index) {
  rc::Random random(rc::Random::Key{seed, index, 2, 0});
  properties::Dice dice(random.split());
  const int32_t blocks = dice.between(6, 20);
  const Config config = config_of(shape, blocks, dice.between(2, 6));
  return properties::generate_history(random, dice,
                                      {config, shape.block_tokens * dice.between(1, 3), 100});
}

// Only the longest request shows a table that is too narrow. Its last token is a decode.
History longest_request(const PipelineShape& shape) {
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
  Plan plan{history.config.pools[0].num_blocks, history.config.max_requests, served_steps(history)};
  for (ServedStep& step : plan.steps) {
    std::erase_if(step.rows, [](const ServedRow& row) {
      return row.blocks.empty() || row.batch.token_count == 0;
    });
  }
  std::erase_if(plan.steps, [](const ServedStep& step) { return step.rows.empty(); });
  return plan;
}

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

std::string plan_words(const Plan& plan) {
  std::string text = StrCat("  steps, in a pool of ", plan.num_blocks, " blocks:");
  const size_t hidden = plan.steps.size() - std::min(plan.steps.size(), kMostShownSteps);
  if (hidden > 0) StrAppend(&text, "\n    ...");
  for (size_t at = hidden; at < plan.steps.size(); ++at) {
    StrAppend(&text, "\n    ", at + 1, "  ",
              absl::StrJoin(plan.steps[at].rows, "; ", [](std::string* out, const ServedRow& row) {
                *out += row_words(row);
              }));
  }
  return text;
}

// The subject's sizes are its own, so only operations shrink.
void shrink_failure(const History& history, Plan& plan, PlanFailure& failure,
                    const PipelineCheck& check) {
  const auto deadline = std::chrono::steady_clock::now() + check.shrink_time;
  plan.steps.resize(failure.step + 1);
  properties::shrink(
      history,
      [&](const History& candidate) -> std::optional<int64_t> {
        if (candidate.config != history.config) return {};
        if (candidate == history) return plan.steps.back().operations;
        Plan smaller = plan_of(candidate);
        std::optional<PlanFailure> found =
            smaller.steps.empty() ? std::nullopt : check.run(smaller);
        if (!found || found->rule != failure.rule) return {};
        smaller.steps.resize(found->step + 1);
        plan = std::move(smaller);
        failure = std::move(*found);
        return plan.steps.back().operations;
      },
      [&] { return std::chrono::steady_clock::now() < deadline; });
}

}  // namespace

PipelineReport check_pipeline(const PipelineShape& shape, const PipelineCheck& check) {
  config_of(shape, 1, 1);
  PipelineReport report;
  for (int64_t index = 0; index <= check.histories; ++index) {
    const History history =
        index < check.histories ? random_history(shape, check.seed, index) : longest_request(shape);
    Plan plan = plan_of(history);
    report.steps += std::ssize(plan.steps);
    std::optional<PlanFailure> failure = plan.steps.empty() ? std::nullopt : check.run(plan);
    if (!failure) continue;
    const size_t first_seen = failure->step + 1;
    shrink_failure(history, plan, *failure, check);
    report.rule = failure->rule;
    report.text =
        StrCat(search::headline(report.rule), "\n  ", check.subject, ", history ", index + 1,
               " of seed ", check.seed, ", at step ", plan.steps.size(),
               first_seen > plan.steps.size() ? StrCat(" (shrunk from ", first_seen, ")") : "",
               "\n  ", failure->text, "\n", plan_words(plan));
    report.failing_plan = std::move(plan);
    return report;
  }
  report.text = StrCat("ok  ", check.subject, " passed ", report.steps, " steps of seed ",
                       check.seed, ", with a request of ", shape.max_model_len, " tokens");
  return report;
}

}  // namespace kvproof::contracts
