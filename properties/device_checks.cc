// What must hold of the device once an operation's commands have run.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <span>

#include "model/addresses.h"
#include "properties/checks.h"
#include "properties/words.h"

namespace kvproof::properties {
namespace {

using absl::StrCat;
using kernels::AccessError;

Violation access_error(const Evidence& evidence, AccessError::Kind kind) {
  const std::optional<AccessError>& error = evidence.device.access_error;
  return error && error->kind == kind ? Violation(error->what()) : std::nullopt;
}

std::string page_words(PageIndex page) {
  return page == kBadPageIndex ? "kBadPageIndex" : StrCat("page ", page.value);
}

std::string slot_words(Slot slot) {
  return slot == kNoSlot ? "no slot" : StrCat("slot ", slot.value);
}

Violation compare_row(const Config& config, int32_t group, const std::string& owner,
                      const std::vector<PageIndex>& expected, std::span<const PageIndex> found) {
  for (size_t column = 0; column < std::max(expected.size(), found.size()); ++column) {
    const PageIndex page = column < expected.size() ? expected[column] : kBadPageIndex;
    if (page == (column < found.size() ? found[column] : kBadPageIndex)) continue;
    return mismatch(StrCat(owner, ", ", group_words(config, group), ", table column ", column),
                    page_words(page),
                    column < found.size() ? page_words(found[column])
                                          : StrCat("the row has ", found.size(), " columns"));
  }
  return {};
}

Violation wrong_read(const Evidence& evidence, std::initializer_list<GroupKind> kinds) {
  const Config& config = evidence.config;
  for (const WrongRead& read : evidence.device.wrong_reads) {
    const GroupConfig& group = config.groups[read.group];
    if (std::ranges::count(kinds, group.kind) == 0) continue;
    const int32_t position = read.position.value;
    const std::string place =
        group.kind == GroupKind::kSsm ? StrCat("state after ", position + 1, " tokens")
        : group.kind == GroupKind::kPooled
            ? StrCat("entry ", position / group.entry_tokens, ", table column ",
                     position / group.page_tokens)
            : StrCat("position ", position, ", table column ", position / group.page_tokens);
    const model::BlockList blocks =
        model::locked_blocks(config, read.group, evidence.before.requests.at(read.request));
    return mismatch(StrCat(words(read.request), ", ", group_words(config, read.group), ", ", place,
                           ", ", words(model::block_of(config, read.group, blocks, read.position))),
                    read.expected, read.found);
  }
  return {};
}

}  // namespace

Violation accesses_are_in_bounds(const Evidence& evidence) {
  return access_error(evidence, AccessError::Kind::kOutOfBounds);
}

Violation warps_do_not_conflict(const Evidence& evidence) {
  return access_error(evidence, AccessError::Kind::kConflict);
}

Violation tables_expand_locked_blocks(const Evidence& evidence) {
  const Config& config = evidence.config;
  std::vector<const std::pair<const RequestId, RequestView>*> owners(config.max_requests);
  for (const auto& request : evidence.after.requests) owners[request.second.table_row] = &request;
  std::span<const PageIndex> cells = evidence.tables.cells;
  for (int32_t group = 0; group < config.group_count(); ++group) {
    const size_t columns = evidence.tables.layouts[group].columns;
    for (const auto* owner : owners) {
      const std::span<const PageIndex> row = cells.first(columns);
      cells = cells.subspan(columns);
      if (owner == nullptr && std::ranges::count(row, kBadPageIndex) == std::ssize(row)) continue;
      const std::vector<PageIndex> expected =
          owner == nullptr
              ? std::vector<PageIndex>()
              : model::table_row(config, group, model::locked_blocks(config, group, owner->second));
      const std::string name = owner == nullptr ? "a free row" : words(owner->first);
      if (auto violation = compare_row(config, group, name, expected, row)) return violation;
    }
  }
  return {};
}

Violation no_kernel_reports(const Evidence& evidence) {
  if (evidence.device.reports.empty()) return {};
  const KernelReport& report = evidence.device.reports.front();
  std::string text = StrCat("the error word is set by ", report.kernel);
  if (report.group) absl::StrAppend(&text, " in ", group_words(evidence.config, *report.group));
  const Step* step = evidence.step();
  if (!report.place || step == nullptr) return text;
  const auto [row, position] = *report.place;
  absl::StrAppend(&text, ", first at ", words(step->rows[row].request.value_or(RequestId{-1})),
                  ", position ", position);
  // The word does not say which group it was, but the slots do.
  const Violation slot = slots_are_right(evidence);
  return slot ? StrCat(text, "\n", *slot) : text;
}

Violation slots_are_right(const Evidence& evidence) {
  const Step* step = evidence.step();
  if (step == nullptr) return {};
  const Config& config = evidence.config;
  auto found = evidence.device.slots.begin();
  for (int32_t group = 0; group < config.group_count(); ++group) {
    for (const StepRow& row : step->rows) {
      static const RequestView padding;
      const RequestView& request =
          row.request ? evidence.before.requests.at(*row.request) : padding;
      const model::BlockList blocks = model::locked_blocks(config, group, request);
      for (int32_t token = 0; token < row.tokens.size(); ++token, ++found) {
        const Position position{request.history_tokens + token};
        const Slot expected = model::slot_of(config, group, blocks, position);
        if (*found == expected) continue;
        return mismatch(StrCat(row.request ? words(*row.request) : "padding", ", ",
                               group_words(config, group), ", position ", position.value),
                        StrCat(slot_words(expected), ", in ",
                               words(model::block_of(config, group, blocks, position))),
                        slot_words(*found));
      }
    }
  }
  return {};
}

Violation tokens_read_back(const Evidence& evidence) {
  return wrong_read(evidence, {GroupKind::kFull, GroupKind::kWindow});
}

Violation entries_read_back(const Evidence& evidence) {
  return wrong_read(evidence, {GroupKind::kPooled});
}

Violation states_read_back(const Evidence& evidence) {
  return wrong_read(evidence, {GroupKind::kSsm});
}

Violation top_k_selects_own_tokens(const Evidence& evidence) {
  const Config& config = evidence.config;
  for (const Selection& selection : evidence.device.selections) {
    const int32_t group = selection.attention_group;
    const model::BlockList blocks =
        model::locked_blocks(config, group, evidence.before.requests.at(selection.request));
    const std::vector<Position> tokens = model::selected_tokens(
        selection.picks, selection.query, config.groups[selection.pooled_group].entry_tokens,
        static_cast<int32_t>(selection.slots.size()));
    for (size_t column = 0; column < tokens.size(); ++column) {
      const Slot expected = model::slot_of(config, group, blocks, tokens[column]);
      if (selection.slots[column] == expected) continue;
      return mismatch(StrCat(words(selection.request), ", ", group_words(config, group),
                             ", query at position ", selection.query.value, ", column ", column),
                      StrCat(slot_words(expected), ", for position ", tokens[column].value),
                      slot_words(selection.slots[column]));
    }
  }
  return {};
}

Violation nothing_else_is_written(const Evidence& evidence) {
  if (!evidence.device.stray_write) return {};
  const Config& config = evidence.config;
  const auto [pool, tensor, byte] = *evidence.device.stray_write;
  const int64_t stride = config.pools[pool].stride_bytes[tensor];
  const BlockId block{static_cast<int32_t>(byte.value / stride)};
  std::string text = StrCat("pool ", pool, ", tensor ", tensor, ": byte ", byte.value % stride,
                            " of ", words(block), " was written");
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
