#include "properties/manager/declaration.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>

namespace kvproof::managers {
namespace {

using absl::StrCat;

// A random history holds some tens of periods or windows.
constexpr int32_t kMostWindowTokens = 1 << 20;

void require(bool holds, const std::string& cause) {
  if (!holds) throw std::invalid_argument("declaration: " + cause);
}

void require_between(const std::string& field, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return;
  require(false, StrCat(field, " must be from ", least, " to ", most, ", not ", value));
}

void complete(Group& group, int64_t index) {
  const std::string place = StrCat("groups[", index, "].");
  const bool is_window = group.kind == GroupKind::kWindow;
  const bool is_ring = group.kind == GroupKind::kRing;
  const bool has_entries = is_ring || group.kind == GroupKind::kPooled;
  require_between(place + "entry_tokens", group.entry_tokens, has_entries ? 1 : 0,
                  has_entries ? kMaxEntryTokens : 0);
  require_between(place + "ring_tokens", group.ring_tokens, is_ring ? 1 : 0,
                  is_ring ? kMaxBlockTokens : 0);
  require(group.kind != GroupKind::kPooled || group.block_tokens % group.entry_tokens == 0,
          place + "entry_tokens must divide block_tokens");
  require(!group.drafter || is_window || group.kind == GroupKind::kFull,
          place + "drafter needs a group of kind full or window");
  require_between(place + "block_tokens", group.block_tokens, is_paged(group.kind) ? 1 : 0,
                  kMaxBlockTokens);
  require_between(place + "window_tokens", group.window_tokens, is_window ? 1 : 0,
                  is_window ? kMostWindowTokens : 0);
  require_between(place + "sink_tokens", group.sink_tokens, 0, is_window ? kMaxBlockTokens : 0);
  require_between(place + "pool", group.pool, 0, kMaxGroups - 1);
  group.block_tokens = std::max(group.block_tokens, 1);
  if (group.name.empty()) group.name = name_of(group.kind);
}

int32_t common_multiple(const Declaration& declaration, int64_t multiple) {
  for (const Group& group : declaration.groups) {
    multiple = std::lcm<int64_t>(multiple, group.block_tokens);
    require_between("the least multiple of the block sizes and alignments", multiple, 1,
                    kMaxBlockTokens);
  }
  return static_cast<int32_t>(multiple);
}

}  // namespace

Declaration completed(Declaration declaration) {
  std::vector<Group>& groups = declaration.groups;
  require_between("the number of groups", std::ssize(groups), 1, kMaxGroups);
  for (int64_t index = 0; index < std::ssize(groups); ++index) complete(groups[index], index);
  require_between("chunk_alignment", declaration.chunk_alignment, 1, kMaxBlockTokens);
  require_between("hit_alignment", declaration.hit_alignment, 0, kMaxBlockTokens);
  require_between("hold_back_tokens", declaration.hold_back_tokens, 0, kMaxModelLen);
  require_between("draft_tokens", declaration.draft_tokens, 0, kMaxDraftTokens);
  if (declaration.hit_alignment == 0) declaration.hit_alignment = common_multiple(declaration, 1);
  period_tokens(declaration);
  require(declaration.vocabulary == 0 || declaration.vocabulary > 1,
          "vocabulary must be 0 or at least 2");
  require(!declaration.events || (groups[0].kind == GroupKind::kFull && !groups[0].drafter),
          "events need a first group of kind full");
  require(declaration.transfers || !(declaration.remote || declaration.transfers_fail),
          "remote and transfers_fail need transfers");
  require(!declaration.forks || std::ranges::none_of(groups, &Group::drafter),
          "forks cannot go with a drafter's group, whose last cell the child would have to redo");
  const bool keeps_every_token =
      std::ranges::count(groups, GroupKind::kFull, &Group::kind) == std::ssize(groups);
  if (declaration.reuses == Reuse::kFinishedPrompts && !keeps_every_token) {
    declaration.reuses = Reuse::kNothing;
  }
  return declaration;
}

// A declaration has each size only in the kind of group that uses it.
model::Policy policy_of(const Group& group) {
  return {.window_tokens = group.window_tokens,
          .sink_tokens = group.sink_tokens,
          .entry_tokens = std::max(group.entry_tokens, 1),
          .ring_tokens = group.ring_tokens,
          .is_state = group.kind == GroupKind::kSsm};
}

int32_t cells_per_block(const Group& group) {
  return is_paged(group.kind) ? group.block_tokens : std::max(group.ring_tokens, 1);
}

int32_t pool_count(const Declaration& declaration) {
  return std::ranges::max(declaration.groups, {}, &Group::pool).pool + 1;
}

bool has_group(const Declaration& declaration, GroupKind kind) {
  return std::ranges::count(declaration.groups, kind, &Group::kind) > 0;
}

int32_t smallest_block_tokens(const Declaration& declaration) {
  int32_t smallest = declaration.hit_alignment;
  for (const Group& group : declaration.groups) {
    if (is_paged(group.kind)) smallest = std::min(smallest, group.block_tokens);
  }
  return smallest;
}

int32_t period_tokens(const Declaration& declaration) {
  return common_multiple(declaration,
                         std::lcm<int64_t>(declaration.hit_alignment, declaration.chunk_alignment));
}

int64_t blocks_for(const Declaration& declaration, int32_t tokens) {
  std::vector<int64_t> blocks(pool_count(declaration));
  for (const Group& group : declaration.groups) {
    const int32_t ahead = declaration.draft_tokens * (group.drafter ? 2 : 1);
    blocks[group.pool] += is_paged(group.kind) ? ceil_div(tokens + ahead, group.block_tokens) + 1
                                               : declaration.draft_tokens + 3;
  }
  return std::ranges::max(blocks);
}

}  // namespace kvproof::managers
