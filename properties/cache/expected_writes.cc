#include "properties/cache/expected_writes.h"

#include <algorithm>
#include <ranges>

#include "model/blocks.h"
#include "properties/cache/claims.h"
#include "properties/cache/step_tokens.h"

namespace kvproof::properties {
namespace {

// A token's bytes mostly follow those of the last token, in one or two runs.
void add_joined(const ExpectedWrite& write, std::vector<ExpectedWrite>& writes) {
  for (ExpectedWrite& last : writes | std::views::reverse | std::views::take(2)) {
    if (last.group == write.group &&
        last.range.begin.value + last.range.bytes == write.range.begin.value) {
      last.range.bytes += write.range.bytes;
      return;
    }
  }
  writes.push_back(write);
}

void add_tokens(const Evidence& evidence, int32_t rank, std::vector<ExpectedWrite>& writes) {
  const Config& config = evidence.config;
  std::vector<model::ByteRange> ranges;
  for_each_step_token(evidence, [&](const StepToken& token) {
    const auto& [group, request, blocks, position, is_kept, index] = token;
    if (!is_kept || model::slot_on_rank(config, group, rank, blocks, position) == kNoSlot) return;
    ranges.clear();
    model::add_bytes_of(config, group, model::block_of(config, group, blocks, position), position,
                        ranges);
    for (const model::ByteRange range : ranges) add_joined({group, Tier::kDevice, range}, writes);
  });
}

bool is_same_use(const Claim& a, const Claim& b) {
  const bool same_owner = a.node == nullptr ? b.node == nullptr && a.request == b.request
                                            : b.node != nullptr && *a.node == *b.node;
  return same_owner && a.group == b.group && a.ordinal == b.ordinal;
}

// A commit can put the request's block in the place of one on the host, and then offload it to
// there.
bool is_own_twin(const Evidence& evidence, const BlockCopy& copy, Ordinal ordinal) {
  const auto* commit = std::get_if<Commit>(&evidence.operation);
  if (commit == nullptr ||
      model::tier_of(evidence.config, copy.group, copy.destination) != Tier::kHost)
    return false;
  const BlockUse* own = find_use(evidence.before.requests.at(commit->request), copy.group, ordinal);
  return own != nullptr && own->block == copy.source;
}

// A command could name any block. So its destination counts only if that keeps no use from before,
// and now has one in this group or is copied on. Only a sweep sees the uses in the tree.
void add_copies(const Evidence& evidence, std::vector<ExpectedWrite>& writes) {
  const Config& config = evidence.config;
  const Commands& commands = evidence.commands;
  if (commands.offloads.empty() && commands.onboards.empty() && commands.copies.empty()) return;
  const std::vector<Claim>& before = evidence.claims_before();
  const std::vector<Claim>& after = evidence.claims_after();
  for (const auto* list : {&commands.offloads, &commands.onboards, &commands.copies}) {
    for (const BlockCopy& copy : *list) {
      const std::pair id(config.groups[copy.group].pool, copy.destination);
      const auto had = std::ranges::equal_range(before, id, {}, &Claim::id);
      const auto has = std::ranges::equal_range(after, id, {}, &Claim::id);
      const auto is_copied_on = [&](const BlockCopy& next) {
        return next.group == copy.group && next.source == copy.destination;
      };
      const bool has_use =
          has.empty() ? !evidence.is_sweep || (list == &commands.onboards &&
                                               std::ranges::any_of(commands.copies, is_copied_on))
                      : has[0].group == config.groups[copy.group].rides_on.value_or(copy.group);
      const bool keeps_use = std::ranges::find_first_of(had, has, is_same_use) != had.end();
      if (!has_use || (keeps_use && !is_own_twin(evidence, copy, has[0].ordinal))) continue;
      writes.push_back({copy.group, model::tier_of(config, copy.group, copy.destination),
                        model::bytes_of(config, copy.group, copy.destination)});
    }
  }
}

}  // namespace

std::vector<ExpectedWrite> expected_writes(const Evidence& evidence, int32_t rank) {
  std::vector<ExpectedWrite> writes;
  add_tokens(evidence, rank, writes);
  add_copies(evidence, writes);
  return writes;
}

}  // namespace kvproof::properties
