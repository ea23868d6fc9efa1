#include "properties/manager/declaration.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>

namespace kvproof::managers {
namespace {

using absl::StrCat;

// A random history holds some tens of periods or windows.
constexpr int32_t kMostWindowTokens = 1 << 20;

void require_between(const std::string& field, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return;
  throw std::invalid_argument(
      StrCat("declaration: ", field, " must be from ", least, " to ", most, ", not ", value));
}

void complete(Group& group, int64_t index) {
  const std::string place = StrCat("groups[", index, "].");
  if (group.kind == GroupKind::kPooled || group.kind == GroupKind::kRing) {
    throw std::invalid_argument(StrCat("declaration: ", place, "kind must be full, window or ssm"));
  }
  const bool is_window = group.kind == GroupKind::kWindow;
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
  if (declaration.events && groups[0].kind != GroupKind::kFull) {
    throw std::invalid_argument("declaration: events need a first group of kind full");
  }
  const bool keeps_every_token =
      !has_group(declaration, GroupKind::kWindow) && !has_group(declaration, GroupKind::kSsm);
  if (declaration.reuses == Reuse::kFinishedPrompts && !keeps_every_token) {
    declaration.reuses = Reuse::kNothing;
  }
  return declaration;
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
    blocks[group.pool] += is_paged(group.kind)
                              ? ceil_div(tokens + declaration.draft_tokens, group.block_tokens) + 1
                              : declaration.draft_tokens + 3;
  }
  return std::ranges::max(blocks);
}

}  // namespace kvproof::managers
