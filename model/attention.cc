#include "model/attention.h"

#include <algorithm>

namespace kvproof::model {
namespace {

Position rounded_down(Position position, int32_t tokens) {
  return Position{position.value / tokens * tokens};
}

// The last `tokens` of these.
Positions last(Positions positions, int32_t tokens) {
  return {std::max(positions.begin, Position{positions.end.value - tokens}), positions.end};
}

// The cells that one of these tokens closes.
Positions closed_by(const Policy& policy, Positions tokens) {
  return {rounded_down(tokens.begin, policy.cell_tokens()),
          rounded_down(tokens.end, policy.cell_tokens())};
}

}  // namespace

Policy policy_of(const Config& config, int32_t group) {
  const GroupConfig& shape = config.groups[group];
  switch (shape.kind) {
    case GroupKind::kFull:
      return {};
    case GroupKind::kWindow:
      return {.window_tokens = shape.window_tokens,
              .chunk_tokens = shape.chunk_tokens,
              .sink_tokens = shape.sink_tokens};
    case GroupKind::kPooled:
    case GroupKind::kCompressed:
      return {.entry_tokens = shape.entry_tokens};
    case GroupKind::kRing: {
      const auto pooled = std::ranges::find(config.groups, group, &GroupConfig::ring);
      return {.entry_tokens = pooled == config.groups.end() ? 1 : pooled->entry_tokens,
              .ring_tokens = shape.ring_tokens};
    }
    case GroupKind::kSsm:
      return {.is_state = true};
  }
  return {};
}

Position oldest_attended(const Policy& policy, Position query) {
  Position oldest{0};
  if (policy.window_tokens > 0) oldest.value = std::max(query.value - policy.window_tokens + 1, 0);
  if (policy.chunk_tokens > 0) oldest = std::max(oldest, rounded_down(query, policy.chunk_tokens));
  return oldest;
}

bool attends_to(const Policy& policy, Position query, Position key) {
  return key <= query && (key.value < policy.sink_tokens || key >= oldest_attended(policy, query));
}

Position position_of(const Tree& tree, int32_t node) {
  Position position = tree.root;
  for (; node > 0; node = tree.parents[node]) ++position.value;
  return position;
}

int32_t ancestor_at(const Tree& tree, int32_t node, Position position) {
  for (Position at = position_of(tree, node); at > position; --at.value) node = tree.parents[node];
  return node;
}

bool attends_to(const Policy& policy, const Tree& tree, int32_t query_node, int32_t key_node) {
  const Position key = position_of(tree, key_node);
  return attends_to(policy, position_of(tree, query_node), key) &&
         ancestor_at(tree, query_node, key) == key_node;
}

bool is_left_behind(const Policy& policy, Positions tokens, Position next_query) {
  return tokens.begin.value >= policy.sink_tokens &&
         tokens.end <= oldest_attended(policy, next_query);
}

Footprint reads(const Policy& policy, Queries queries) {
  const Position first = queries.first;
  // The state after the last step, and what earlier steps have left of the entry that is open.
  if (policy.is_state) return {.recent = last({Position{0}, first}, 1)};
  if (policy.ring_tokens > 0) return {.recent = {rounded_down(first, policy.entry_tokens), first}};
  // The first query looks furthest back.
  const Position oldest = oldest_attended(policy, first);
  return {closed_by(policy, {Position{0}, std::min(Position{policy.sink_tokens}, oldest)}),
          closed_by(policy, {oldest, queries.end()})};
}

Footprint writes(const Policy& policy, Queries queries) {
  const Positions tokens{queries.first, queries.end()};
  // A state is kept after the last token that is certain, and after each draft.
  if (policy.is_state) return {.recent = last(tokens, queries.draft_tokens + 1)};
  if (policy.ring_tokens > 0) return {.recent = last(tokens, policy.ring_tokens)};
  return {.recent = closed_by(policy, tokens)};
}

Footprint holds(const Policy& policy, Queries queries, int32_t hit_tokens) {
  if (policy.ring_tokens > 0) {
    return {.recent = last({Position{hit_tokens}, queries.end()}, policy.ring_tokens)};
  }
  const bool replaces_state = policy.is_state && queries.token_count > 0;
  return replaces_state ? writes(policy, queries) : reads(policy, queries);
}

std::vector<Position> cells_of(const Policy& policy, const Footprint& footprint) {
  const int32_t step = policy.cell_tokens();
  std::vector<Position> cells;
  for (const Positions run : {footprint.sinks, footprint.recent}) {
    if (!run.empty()) cells.reserve(cells.size() + (run.end.value - run.begin.value) / step + 1);
    for (Position at = run.begin; at < run.end;) {
      const bool closes = closes_cell(policy, at);
      if (closes) cells.push_back(at);
      at.value += closes ? step : 1;
    }
  }
  return cells;
}

bool closes_cell(const Policy& policy, Position position) {
  return position.value % policy.cell_tokens() == policy.cell_tokens() - 1;
}

}  // namespace kvproof::model
