// What must hold of the device once an operation's commands have run.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <span>

#include "base/words.h"
#include "model/addresses.h"
#include "properties/cache/checks.h"
#include "properties/cache/expected_results.h"
#include "properties/cache/step_tokens.h"

namespace kvproof::properties {
namespace {

using absl::StrCat;
using kernels::AccessError;

Violation access_error(const DeviceEvidence& device, AccessError::Kind kind) {
  const std::optional<AccessError>& error = device.access_error;
  return error && error->kind == kind ? Violation(error->what()) : std::nullopt;
}

std::string token_words(const Config& config, const StepToken& token) {
  return StrCat(token.request ? words(*token.request) : "padding", ", ",
                group_words(config, token.group), ", position ", token.position.value);
}

std::string selection_words(const Config& config, const Selection& selection, size_t column) {
  return StrCat(words(selection.request), ", ", group_words(config, selection.attention_group),
                ", query at position ", selection.query.value, ", column ", column);
}

Violation compare_row(const Config& config, int32_t group, std::optional<RequestId> owner,
                      const std::vector<PageIndex>& expected, std::span<const PageIndex> found) {
  for (size_t column = 0; column < std::max(expected.size(), found.size()); ++column) {
    const PageIndex page = column < expected.size() ? expected[column] : kBadPageIndex;
    if (page == (column < found.size() ? found[column] : kBadPageIndex)) continue;
    return mismatch(StrCat(owner ? words(*owner) : "a free row", ", ", group_words(config, group),
                           ", table column ", column),
                    words(page),
                    column < found.size() ? words(found[column])
                                          : StrCat("the row has ", found.size(), " columns"));
  }
  return {};
}

Violation wrong_read(const Evidence& evidence, const DeviceEvidence& device,
                     std::initializer_list<GroupKind> kinds) {
  const Config& config = evidence.config;
  for (const WrongRead& read : device.wrong_reads) {
    const GroupConfig& group = config.groups[read.group];
    if (std::ranges::count(kinds, group.kind) == 0) continue;
    const int32_t position = read.position.value;
    const auto column = [&] {
      return model::local_position(config, read.position).value / group.page_tokens;
    };
    const std::string place =
        group.kind == GroupKind::kSsm ? StrCat("state after ", position + 1, " tokens")
        : has_entries(group.kind)
            ? StrCat("entry ", position / group.entry_tokens, ", table column ", column())
            : StrCat("position ", position, ", table column ", column());
    const model::BlockList blocks =
        model::locked_blocks(config, read.group, evidence.before.requests.at(read.request));
    return mismatch(
        StrCat(words(read.request), ", ", group_words(config, read.group), ", ", place, ", ",
               words(model::block_of(config, read.group, blocks,
                                     std::max(read.position, Position{0})))),
        read.expected, read.found);
  }
  return {};
}

}  // namespace

Violation accesses_are_in_bounds(const Evidence& /*evidence*/, const DeviceEvidence& device) {
  return access_error(device, AccessError::Kind::kOutOfBounds);
}

Violation warps_do_not_conflict(const Evidence& /*evidence*/, const DeviceEvidence& device) {
  return access_error(device, AccessError::Kind::kConflict);
}

Violation tables_expand_locked_blocks(const Evidence& evidence, const DeviceEvidence& device) {
  if (device.tables == nullptr) return {};
  const Config& config = evidence.config;
  std::vector<const std::pair<const RequestId, RequestView>*> owners(config.max_requests);
  for (const auto& request : evidence.after.requests) owners[request.second.table_row] = &request;
  std::span<const PageIndex> cells = device.tables->cells;
  for (int32_t group = 0; group < config.group_count(); ++group) {
    const size_t columns = device.tables->layouts[group].columns;
    for (const auto* owner : owners) {
      const std::span<const PageIndex> row = cells.first(columns);
      cells = cells.subspan(columns);
      Violation violation = owner == nullptr
                                ? compare_row(config, group, {}, {}, row)
                                : compare_row(config, group, owner->first,
                                              expected_row(config, group, owner->second), row);
      if (violation) return violation;
    }
  }
  return {};
}

Violation no_kernel_reports(const Evidence& evidence, const DeviceEvidence& device) {
  if (device.reports.empty()) return {};
  const KernelReport& report = device.reports.front();
  std::string text = StrCat("the error word is set by ", report.kernel);
  if (report.group) absl::StrAppend(&text, " in ", group_words(evidence.config, *report.group));
  const Step* step = evidence.step();
  if (!report.place || step == nullptr) return text;
  const auto [row, position] = *report.place;
  absl::StrAppend(&text, ", first at ", words(step->rows[row].request.value_or(RequestId{-1})),
                  ", position ", position);
  // The word does not say which group it was, but the slots do.
  const Violation slot = slots_are_right(evidence, device);
  return slot ? StrCat(text, "\n", *slot) : text;
}

Violation slots_are_right(const Evidence& evidence, const DeviceEvidence& device) {
  const Config& config = evidence.config;
  Violation violation;
  for_each_step_token(evidence, [&](const StepToken& token) {
    const Slot expected =
        model::slot_on_rank(config, token.group, device.rank, token.blocks, token.position);
    if (violation || device.slots[token.index] == expected) return;
    const BlockId block = model::block_of(config, token.group, token.blocks, token.position);
    violation = mismatch(token_words(config, token), StrCat(words(expected), ", in ", words(block)),
                         words(device.slots[token.index]));
  });
  return violation;
}

// Asks only whether a rank has a slot, so it holds for any way of dealing tokens.
Violation each_token_has_one_owner(const Evidence& evidence) {
  const Config& config = evidence.config;
  if (config.ranks == 1) return {};
  Violation violation;
  const auto count_owners = [&](const auto& slot_on, const auto& describe) {
    std::vector<int32_t> owners;
    for (const DeviceEvidence& device : evidence.ranks) {
      if (slot_on(device) != kNoSlot) owners.push_back(device.rank);
    }
    if (violation || owners.size() == 1) return;
    violation = mismatch(describe(), "a slot on one rank",
                         StrCat("slots on ranks [", absl::StrJoin(owners, ", "), "]"));
  };
  for_each_step_token(evidence, [&](const StepToken& token) {
    if (!is_paged(config.groups[token.group]) ||
        model::slot_of(config, token.group, token.blocks, token.position) == kNoSlot) {
      return;
    }
    count_owners([&](const DeviceEvidence& device) { return device.slots[token.index]; },
                 [&] { return token_words(config, token); });
  });
  for (size_t index = 0; index < evidence.ranks[0].selections.size(); ++index) {
    const Selection& selection = evidence.ranks[0].selections[index];
    const std::vector<Position> tokens = listed_tokens(config, selection);
    for (size_t column = 0; column < tokens.size(); ++column) {
      if (tokens[column].value < 0) continue;
      count_owners([&](const DeviceEvidence& on) { return on.selections[index].slots[column]; },
                   [&] { return selection_words(config, selection, column); });
    }
  }
  return violation;
}

Violation tokens_read_back(const Evidence& evidence, const DeviceEvidence& device) {
  return wrong_read(evidence, device,
                    {GroupKind::kFull, GroupKind::kWindow, GroupKind::kCompressed});
}

Violation entries_read_back(const Evidence& evidence, const DeviceEvidence& device) {
  return wrong_read(evidence, device, {GroupKind::kPooled});
}

Violation states_read_back(const Evidence& evidence, const DeviceEvidence& device) {
  return wrong_read(evidence, device, {GroupKind::kSsm});
}

Violation top_k_selects_own_tokens(const Evidence& evidence, const DeviceEvidence& device) {
  const Config& config = evidence.config;
  for (const Selection& selection : device.selections) {
    const std::vector<Slot> expected = expected_slots(evidence, device.rank, selection);
    const size_t column = std::ranges::mismatch(expected, selection.slots).in1 - expected.begin();
    if (column == expected.size()) continue;
    return mismatch(selection_words(config, selection, column),
                    StrCat(words(expected[column]), ", for position ",
                           listed_tokens(config, selection)[column].value),
                    words(selection.slots[column]));
  }
  return {};
}

Violation nothing_else_is_written(const Evidence& evidence, const DeviceEvidence& device) {
  if (!device.stray_write) return {};
  const Config& config = evidence.config;
  const auto [pool, tensor, byte] = *device.stray_write;
  const int64_t stride = config.pools[pool].stride_bytes[tensor];
  const BlockId block{static_cast<int32_t>(byte.value / stride)};
  std::string text =
      StrCat(pool_words(pool, config.pools[pool].tier_of(block)), ", tensor ", tensor, ": byte ",
             byte.value % stride, " of ", words(block), " was written");
  for (const auto& [id, request] : evidence.before.requests) {
    for (const BlockUse& use : request.blocks) {
      if (use.block != block || config.groups[use.group].pool != pool) continue;
      absl::StrAppend(&text, "\n  which ", words(id), " has for ", group_words(config, use.group),
                      ", ordinal ", use.ordinal.value);
    }
  }
  return text;
}

}  // namespace kvproof::properties
