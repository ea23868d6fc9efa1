#include "properties/wiring/plan.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "base/words.h"
#include "model/operations.h"
#include "properties/histories/generator.h"

namespace kvproof::wiring {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr int32_t kChunkTokens = 8192;
constexpr size_t kMostShownSteps = 12;

// Of each request. The state that stands for a ring takes one for each draft.
int32_t blocks_for_drafts(const Shape& shape) {
  return shape.policy.ring_tokens > 0 ? shape.draft_tokens : 0;
}

// Follows the model for what its steps do not say.
class Follower {
 public:
  void watch(const model::Cache& before, const Operation& operation, const model::Cache& after) {
    if (const auto copy = copy_of(before, operation, after)) copies_.push_back(*copy);
    if (const auto* create = std::get_if<Create>(&operation)) {
      pasts_[create->request] = {};
    } else if (const auto* fork = std::get_if<Fork>(&operation)) {
      pasts_[fork->child] = {pasts_.at(fork->request).written_tokens, true};
    } else if (const auto* step = std::get_if<Step>(&operation)) {
      notes_.push_back({std::exchange(copies_, {}), pasts_});
      for (const StepRow& row : step->rows) {
        if (!row.request) continue;
        const int32_t end = before.requests.at(*row.request).history.size() +
                            model::tokens_ahead(before, *row.request).size() + row.tokens.size();
        int32_t& written = pasts_.at(*row.request).written_tokens;
        written = std::max(written, end);
      }
    }
  }

  // Without rows that compute nothing, and without steps that have no others.
  std::vector<PlannedStep> planned(std::vector<contracts::ServedStep> served) const {
    std::vector<PlannedStep> steps;
    PlannedStep next;
    for (size_t at = 0; at < served.size(); ++at) {
      const Note& note = notes_.at(at);
      next.operations = served[at].operations;
      next.copies.insert(next.copies.end(), note.copies.begin(), note.copies.end());
      for (contracts::ServedRow& row : served[at].rows) {
        if (row.blocks.empty() || row.batch.token_count == 0) continue;
        // The state that stands for a ring moves among its blocks as drafts are accepted.
        if (row.blocks.size() > 1) row.blocks.back() = {std::ranges::min(row.blocks.back())};
        const Past past = note.pasts.at(row.request);
        next.rows.push_back({std::move(row), past.written_tokens, past.is_forked});
      }
      if (!next.rows.empty()) steps.push_back(std::exchange(next, {}));
    }
    return steps;
  }

 private:
  struct Past {
    int32_t written_tokens = 0;
    bool is_forked = false;
  };
  struct Note {
    std::vector<Copy> copies;
    std::map<RequestId, Past> pasts;
  };

  std::vector<Copy> copies_;
  std::map<RequestId, Past> pasts_;
  std::vector<Note> notes_;  // One for each step.
};

std::string copy_words(const Copy& copy) {
  constexpr const char* kReasons[] = {"a fork", "the prefix cache", "a partial hit"};
  return StrCat("copy block ", copy.source.value, " to ", copy.destination.value, " for ",
                kReasons[static_cast<size_t>(copy.reason)]);
}

std::string row_words(const PlannedRow& row) {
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
  const int32_t drafts = row.batch.draft_tokens;
  return StrCat(properties::words(row.request), " positions ", row.first(), "..", row.end() - 1,
                drafts > 0 ? StrCat(" (", properties::counted(drafts, "draft"), ")") : "",
                " in blocks [", absl::StrJoin(ids, ", "), "]");
}

}  // namespace

Config config_of(const Shape& shape, int32_t blocks, int32_t requests) {
  const int32_t first = shape.reserves_block_zero ? 1 : 0;
  Config config{.block_tokens = shape.block_tokens,
                .max_model_len = shape.max_model_len,
                .max_requests = requests,
                .draft_tokens = shape.draft_tokens,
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

History random_history(const Shape& shape, bool can_copy, uint64_t seed, uint64_t index) {
  rc::Random random(rc::Random::Key{seed, index, 2, 0});
  properties::Dice dice(random.split());
  const int32_t blocks = dice.between(6, 20) + 3 * blocks_for_drafts(shape);
  Config config = config_of(shape, blocks, dice.between(2, 6));
  const int32_t reach_tokens = shape.block_tokens * dice.between(1, 3);
  properties::Features features;
  features[properties::kForks] = can_copy && index % 3 != 2;
  config.partial_reuse = can_copy && index % 2 == 1 && shape.policy.ring_tokens == 0;
  return properties::generate_history(random, dice, {config, reach_tokens, 100, features});
}

History longest_request(const Shape& shape) {
  const RequestId id{0};
  const int32_t blocks = shape.max_model_len / shape.block_tokens + 2 + blocks_for_drafts(shape);
  History history{config_of(shape, blocks, 1), {Create{id}, Resume{id}}};
  const int32_t chunk = std::max(kChunkTokens / shape.block_tokens, 1) * shape.block_tokens;
  const int32_t drafts = std::min(shape.draft_tokens, shape.max_model_len - 1);
  const int32_t prompt = shape.max_model_len - 1 - drafts;
  for (int32_t done = 0; done < shape.max_model_len;) {
    const bool is_last = done == prompt;
    const int32_t count = is_last ? 1 + drafts : std::min(prompt - done, chunk);
    history.operations.emplace_back(Resize{id, done + count});
    history.operations.emplace_back(
        Step{{{id, Tokens(TokenRun{done, count}), is_last ? drafts : 0}}});
    done += count;
  }
  return history;
}

Plan plan_of(const History& history) {
  Follower follower;
  auto served = contracts::served_steps(history, std::bind_front(&Follower::watch, &follower));
  return {history.config.pools[0].num_blocks, history.config.max_requests,
          follower.planned(std::move(served))};
}

model::Positions readable(const Shape& shape, const PlannedRow& row) {
  model::Positions held =
      model::holds(shape.policy, {row.batch.first_position, row.batch.token_count}, row.hit_tokens)
          .recent;
  if (shape.policy.ring_tokens > 0) {
    // Rejected drafts have overwritten the oldest rows.
    const int32_t oldest = std::min(row.first(), row.written_tokens - shape.policy.ring_tokens);
    held.begin = std::max(held.begin, Position{oldest});
  }
  return held;
}

std::string plan_lines(const Plan& plan) {
  std::string text =
      StrCat("  steps, in a pool of ", properties::counted(plan.num_blocks, "block"), ":");
  const size_t hidden = plan.steps.size() - std::min(plan.steps.size(), kMostShownSteps);
  if (hidden > 0) StrAppend(&text, "\n    ...");
  for (size_t at = hidden; at < plan.steps.size(); ++at) {
    std::vector<std::string> parts;
    for (const Copy& copy : plan.steps[at].copies) parts.push_back(copy_words(copy));
    for (const PlannedRow& row : plan.steps[at].rows) parts.push_back(row_words(row));
    StrAppend(&text, "\n    ", at + 1, "  ", absl::StrJoin(parts, "; "));
  }
  return text + "\n";
}

}  // namespace kvproof::wiring
