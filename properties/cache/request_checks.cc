// What must hold of each request, and of the work that an operation asks for.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <tuple>

#include "base/words.h"
#include "model/addresses.h"
#include "model/blocks.h"
#include "properties/cache/checks.h"
#include "properties/cache/claims.h"

namespace kvproof::properties {
namespace {

using absl::StrCat;

std::string place_words(const Config& config, RequestId id, int32_t group, Ordinal ordinal) {
  return StrCat(words(id), ", ", group_words(config, group), ", ordinal ", ordinal.value);
}

std::string use_words(const BlockUse* use) {
  return use == nullptr ? "no block"
                        : StrCat(words(use->block), use->locked ? ", locked" : ", held");
}

// The first place at which the request must have a block, and has none or has it wrongly locked.
std::optional<model::Place> missing_place(const Config& config, const RequestView& request) {
  const auto is_missing = [&](model::Place place) {
    const BlockUse* use = find_use(request, place.group, place.ordinal, place.beside);
    return use == nullptr || use->locked != request.active;
  };
  if (request.active || request.has_resumed) {
    for (const model::Place place : model::live_places(config)) {
      if (is_missing(place)) return place;
    }
  }
  const Ordinal last = model::last_ordinal(config, request.capacity_tokens);
  for (const int32_t group : model::groups_with_block_lists(config)) {
    for (model::Place place{Ordinal{0}, group}; place.ordinal <= last; ++place.ordinal.value) {
      if (!model::is_stale(config, place, request.history_tokens) && is_missing(place))
        return place;
    }
  }
  return {};
}

std::string row_words(const std::vector<BatchRow>& batch, size_t index) {
  if (index >= batch.size()) return "no row";
  return StrCat("table row ", batch[index].table_row, ", ", batch[index].token_count,
                " tokens from position ", batch[index].first_position.value, ", ",
                batch[index].draft_tokens, " of them drafts");
}

Violation keeps_blocks(const Evidence& evidence, RequestId id) {
  const RequestView& before = evidence.before.requests.at(id);
  const auto after = evidence.after.requests.find(id);
  if (after == evidence.after.requests.end() || after->second.table_row != before.table_row) {
    return StrCat(words(id), " has lost its table row, though its step has not settled");
  }
  const RequestView& now = after->second;
  const Ordinal last = model::last_ordinal(evidence.config, now.history_tokens + now.ahead_tokens);
  for (const BlockUse& use : before.blocks) {
    const BlockUse* kept = find_use(now, use.group, use.ordinal, use.beside);
    const BlockUse* retired =
        use.ordinal == kBadBlockOrdinal ? nullptr : find_use(now, use.group, use.ordinal, kRetired);
    if (!use.locked || use.ordinal > last || (kept != nullptr && *kept == use) ||
        (retired != nullptr && retired->block == use.block) ||
        model::is_stale(evidence.config, {use.ordinal, use.group}, now.history_tokens)) {
      continue;
    }
    return mismatch(place_words(evidence.config, id, use.group, use.ordinal),
                    use_words(&use) + " until its step settles", use_words(kept));
  }
  return {};
}

}  // namespace

Violation lengths_are_ordered(const Evidence& evidence) {
  std::vector<bool> is_taken(evidence.config.max_requests);
  for (const auto& [id, request] : evidence.after.requests) {
    if (request.table_row < 0 || request.table_row >= evidence.config.max_requests ||
        is_taken[request.table_row]) {
      return StrCat(words(id), " has table row ", request.table_row, ", which is taken or absent");
    }
    is_taken[request.table_row] = true;
    const int32_t lengths[] = {0,
                               request.committed_tokens,
                               request.history_tokens,
                               request.history_tokens + request.ahead_tokens,
                               request.capacity_tokens,
                               evidence.config.max_model_len};
    if (!std::ranges::is_sorted(lengths)) {
      return StrCat(words(id), " has committed ", request.committed_tokens, ", history ",
                    request.history_tokens, ", ", request.ahead_tokens,
                    " more scheduled, and capacity ", request.capacity_tokens);
    }
  }
  return {};
}

Violation only_live_blocks_have_bad_ordinal(const Evidence& evidence) {
  for (const auto& [id, request] : evidence.after.requests) {
    for (const BlockUse& use : request.blocks) {
      const GroupConfig& group = evidence.config.groups[use.group];
      const bool is_held_snapshot = group.kind == GroupKind::kSsm && !use.locked;
      const bool fits = use.ordinal == kBadBlockOrdinal
                            ? !is_paged(group)
                            : use.ordinal.value >= 0 && (is_paged(group) || is_held_snapshot);
      if (!fits) {
        return StrCat(place_words(evidence.config, id, use.group, use.ordinal), ": ",
                      use_words(&use));
      }
    }
  }
  return {};
}

Violation needed_blocks_are_pinned(const Evidence& evidence) {
  const Config& config = evidence.config;
  for (const auto& [id, request] : evidence.after.requests) {
    if (!evidence.has_changed(id, request)) continue;
    if (const std::optional<model::Place> place = missing_place(config, request)) {
      return mismatch(place_words(config, id, place->group, place->ordinal),
                      request.active ? "a locked block" : "a held block",
                      use_words(find_use(request, place->group, place->ordinal, place->beside)));
    }
    for (const BlockUse& use : request.blocks) {
      if (int64_t{use.ordinal.value} * config.block_tokens < request.capacity_tokens) continue;
      return mismatch(place_words(config, id, use.group, use.ordinal),
                      StrCat("no block, at a capacity of ", request.capacity_tokens),
                      use_words(&use));
    }
  }
  return {};
}

Violation stale_blocks_are_released(const Evidence& evidence) {
  const Config& config = evidence.config;
  for (const auto& [id, request] : evidence.after.requests) {
    if (!evidence.has_changed(id, request)) continue;
    for (const BlockUse& use : request.blocks) {
      if (use.beside == kRetired) continue;  // It goes when its steps settle.
      if (!model::is_stale(config, {use.ordinal, use.group}, request.history_tokens)) continue;
      const bool awaits_commit =
          request.committing && use.ordinal.value >= request.committed_tokens / config.block_tokens;
      if (awaits_commit && !use.locked) continue;
      return mismatch(StrCat(place_words(config, id, use.group, use.ordinal), ", stale after ",
                             request.history_tokens, " tokens"),
                      awaits_commit ? "a held block" : "no block, as no commit can publish it",
                      use_words(&use));
    }
  }
  return {};
}

Violation snapshots_are_held_until_resume(const Evidence& evidence) {
  const Config& config = evidence.config;
  for (const auto& [id, request] : evidence.after.requests) {
    const bool needs_one = !request.has_resumed && request.history_tokens > 0;
    const Ordinal last = model::last_ordinal(config, request.history_tokens);
    for (const BlockUse& use : request.blocks) {
      if (config.groups[use.group].kind != GroupKind::kSsm || use.ordinal == kBadBlockOrdinal ||
          (needs_one && use.ordinal == last)) {
        continue;
      }
      return mismatch(place_words(config, id, use.group, use.ordinal), "no snapshot",
                      use_words(&use));
    }
    for (int32_t group = 0; needs_one && group < config.group_count(); ++group) {
      if (config.groups[group].kind != GroupKind::kSsm || find_use(request, group, last) != nullptr)
        continue;
      return mismatch(place_words(config, id, group, last), "the snapshot that it hit", "no block");
    }
  }
  return {};
}

Violation requests_only_go_forward(const Evidence& evidence) {
  const auto describe = [](const RequestView& request) {
    return StrCat(request.committing ? "committing" : "stopped", " with committed ",
                  request.committed_tokens, " and history ", request.history_tokens);
  };
  for (const auto& [id, now] : evidence.after.requests) {
    const auto found = evidence.before.requests.find(id);
    if (found == evidence.before.requests.end()) continue;
    const RequestView& was = found->second;
    const bool commits_rightly =
        was.committing ? now.committed_tokens >= was.committed_tokens
                       : !now.committing && now.committed_tokens == was.committed_tokens;
    if (commits_rightly && now.history_tokens >= was.history_tokens) continue;
    return StrCat(words(id), " was ", describe(was), ", and is now ", describe(now));
  }
  return {};
}

Violation refusal_changes_nothing(const Evidence& evidence) {
  if (evidence.result.ok() && !std::holds_alternative<Probe>(evidence.operation)) return {};
  const char* changed = evidence.before.requests != evidence.after.requests ? "a request changed"
                        : evidence.before != evidence.after ? "the tree or a pool changed"
                        : !evidence.commands.empty()        ? "it has commands or events"
                                                            : nullptr;
  if (changed == nullptr) return {};
  return StrCat("the result is \"", words(evidence.result), "\", yet ", changed);
}

Violation refusal_says_why(const Evidence& evidence) {
  if (evidence.result.ok() || !evidence.result.detail.empty()) return {};
  return StrCat("it gives no reason; the model's result is \"", words(evidence.model_result), "\"");
}

Violation batch_is_the_step(const Evidence& evidence) {
  std::vector<BatchRow> expected;
  if (const Step* step = evidence.step()) {
    for (const StepRow& row : step->rows) {
      expected.push_back({.token_count = row.tokens.size()});
      if (!row.request) continue;
      const auto found = evidence.before.requests.find(*row.request);
      if (found == evidence.before.requests.end())
        return StrCat(words(*row.request), " is unknown");
      expected.back().table_row = found->second.table_row;
      expected.back().first_position =
          Position{found->second.history_tokens + found->second.ahead_tokens};
      expected.back().draft_tokens = row.draft_tokens;
    }
  }
  const std::vector<BatchRow>& batch = evidence.commands.batch;
  if (batch == expected) return {};
  const size_t index = std::ranges::mismatch(expected, batch).in1 - expected.begin();
  return mismatch(StrCat("batch row ", index), row_words(expected, index), row_words(batch, index));
}

Violation unsettled_step_keeps_its_blocks(const Evidence& evidence) {
  for (const std::vector<StepRow>& step : evidence.model.unsettled_steps) {
    for (const StepRow& row : step) {
      if (!row.request) continue;
      if (Violation violation = keeps_blocks(evidence, *row.request)) return violation;
    }
  }
  return {};
}

Violation cell_is_updated_once(const Evidence& evidence) {
  std::vector<std::tuple<int32_t, int32_t, int32_t>> cells;
  cells.reserve(evidence.commands.table_updates.size());
  for (const TableUpdate& update : evidence.commands.table_updates) {
    cells.emplace_back(update.group, update.table_row, update.ordinal.value);
  }
  std::ranges::sort(cells);
  const auto twice = std::ranges::adjacent_find(cells);
  if (twice == cells.end()) return {};
  const auto [group, row, ordinal] = *twice;
  return StrCat("group ", group, ", table row ", row, ", ordinal ", ordinal, " has two updates");
}

}  // namespace kvproof::properties
