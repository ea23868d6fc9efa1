// The kernels that compute addresses and touch no cache.
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "properties/kernel/stage.h"

namespace kvproof::contracts {
namespace {

// A query's top-k list: tokens up to itself, often the first or its own, with -1 among them.
int32_t listed_token(const Stage& stage, StepToken query, int32_t column) {
  if (query.is_padding()) return -1;
  const uint64_t absent_percent = stage.draw(query.position) % 3 * 30;
  const uint64_t bits = stage.draw(query.position, column, 1);
  if (bits % 100 < absent_percent) return -1;
  if (bits % 7 == 0) return bits % 2 == 0 ? query.position : 0;
  return static_cast<int32_t>(stage.draw(query.position, column, 2) % (query.position + 1));
}

// By query and column. kNoSlot where nothing is listed.
std::vector<std::vector<Slot>> add_listed_tokens(Stage& stage) {
  const Scene& scene = stage.scene;
  stage.add_table(kPagedGroup);
  stage.add_token_rows();
  const int32_t page_stride_rows = scene.page_tokens + scene.stride_padding;
  stage.add_number("page_stride_rows", page_stride_rows);
  const Tensor listed = stage.add({"tokens",
                                   Role::kInput,
                                   stage.conventions.index_dtype,
                                   {std::ssize(stage.tokens), scene.topk_width},
                                   0,
                                   0});
  std::vector<std::vector<Slot>> slots;
  for (const StepToken query : stage.tokens) {
    const int64_t row = std::ssize(slots);
    slots.emplace_back();
    for (int32_t column = 0; column < scene.topk_width; ++column) {
      const int32_t token = listed_token(stage, query, column);
      listed.set({row, column}, token);
      const int64_t dense = stage.slot_of(kPagedGroup, {query.row, token}).value;
      const Slot strided{dense / scene.page_tokens * page_stride_rows + dense % scene.page_tokens};
      slots.back().push_back(token < 0 || dense < 0 ? kNoSlot : strided);
    }
  }
  return slots;
}

Tensor expect_slots(Stage& stage, const std::vector<std::vector<Slot>>& slots) {
  const Tensor output = stage.add_output("slots", stage.conventions.slot_dtype, stage.tokens,
                                         {stage.scene.topk_width});
  for (int64_t row = 0; row < std::ssize(slots); ++row) {
    for (int64_t column = 0; column < stage.scene.topk_width; ++column) {
      const Slot slot = slots[row][column];
      output.expect({row, column},
                    static_cast<double>(slot == kNoSlot ? stage.conventions.pad_slot : slot.value));
    }
  }
  return output;
}

// Distinct entries that the query sees, in no order. Where it sees more than it picks, some are -1.
std::vector<Entry> picks_of(const Stage& stage, Position query) {
  const int32_t visible = (query.value + 1) / stage.scene.entry_tokens;
  std::vector<Entry> picks(stage.scene.topk_width, Entry{-1});
  const int32_t count = std::min(visible, stage.scene.topk_width);
  for (int32_t at = 0; at < count; ++at) {
    const uint64_t bits = stage.draw(query.value, at);
    const auto skipped = static_cast<int32_t>(bits / 16 % (visible / count));
    if (visible == count || bits % 16 != 0) {
      picks[at] = Entry{visible - 1 - at * (visible / count) - skipped};
    }
    std::swap(picks[at], picks[stage.draw(query.value, at, 1) % (at + 1)]);
  }
  return picks;
}

}  // namespace

void table_update(Stage& stage) {
  const Scene& scene = stage.scene;
  const Tensor table = stage.add_table(kPagedGroup, Role::kInPlace);
  const int32_t pages = scene.pages_per_block;
  std::vector<int64_t> rows;
  std::vector<int64_t> ordinals;
  std::vector<int64_t> blocks;
  for (int32_t index = 0; index < std::ssize(scene.rows); ++index) {
    const Row& row = scene.rows[index];
    if (row.is_padding) continue;
    const std::vector<int64_t> old_cells = stage.cells(kPagedGroup, Row{});
    // The step's blocks are new, and a stale block after them is cleared.
    const bool clears = scene.stale_cells > 0 && scene.spare_ordinals > 0;
    for (int32_t ordinal = row.first_position / scene.block_tokens();
         ordinal < std::ssize(row.blocks) + (clears ? 1 : 0); ++ordinal) {
      const BlockId block = ordinal < std::ssize(row.blocks) ? row.blocks[ordinal] : kNoBlock;
      rows.push_back(stage.table_row(index));
      ordinals.push_back(ordinal);
      blocks.push_back(block.value);
      int64_t column = int64_t{ordinal} * pages;
      for (const PageIndex page : model::table_row(stage.config, kPagedGroup, {block})) {
        table.set({rows.back(), column}, static_cast<double>(old_cells[column]));
        table.expect({rows.back(), column++},
                     page == kBadPageIndex ? stage.conventions.null_block : page.value);
      }
    }
  }
  table.explain([pages](const Shape& index) { return absl::StrCat("ordinal ", index[1] / pages); });
  stage.add_list("update_rows", stage.conventions.index_dtype, rows, 0);
  stage.add_list("update_ordinals", stage.conventions.index_dtype, ordinals, 0);
  stage.add_list("update_blocks", stage.conventions.index_dtype, blocks, 0);
  stage.add_number("pages_per_block", pages);
}

void slot_mapping(Stage& stage) {
  const int32_t group = is_paged(stage.contract.kind) ? kPagedGroup : kOwnGroup;
  stage.add_table(group);
  stage.add_batch();
  const Tensor slots = stage.add_output("slots", stage.conventions.slot_dtype, stage.tokens, {});
  for (int64_t at = 0; at < std::ssize(stage.tokens); ++at) {
    slots.expect({at}, static_cast<double>(stage.slot_or_pad(group, stage.tokens[at])));
  }
}

void draft_slot_mapping(Stage& stage) {
  slot_mapping(stage);
  std::vector<int64_t> drafts;
  drafts.reserve(stage.scene.rows.size());
  for (const Row& row : stage.scene.rows) drafts.push_back(std::ssize(row.draft_blocks));
  stage.add_list("draft_tokens", stage.conventions.index_dtype, drafts, 0);
}

void topk_expand(Stage& stage) {
  const Scene& scene = stage.scene;
  const Dtype dtype = stage.conventions.index_dtype;
  std::vector<int64_t> queries;
  queries.reserve(stage.tokens.size());
  for (const StepToken token : stage.tokens) {
    queries.push_back(token.is_padding() ? -1 : token.position);
  }
  stage.add_list("positions", stage.conventions.position_dtype, queries, 0);
  stage.add_number("entry_tokens", scene.entry_tokens);
  const Tensor picked = stage.add({"picks",
                                   Role::kInput,
                                   dtype,
                                   {std::ssize(queries), scene.topk_width},
                                   scene.stride_padding,
                                   0});
  const int32_t width = (scene.topk_width + 1) * scene.entry_tokens - 1;
  const Tensor listed = stage.add_output("tokens", dtype, stage.tokens, {width});
  for (int64_t row = 0; row < std::ssize(queries); ++row) {
    const Position query{static_cast<int32_t>(queries[row])};
    const std::vector<Entry> picks = picks_of(stage, query);
    for (int64_t at = 0; at < scene.topk_width; ++at) picked.set({row, at}, picks[at].value);
    int64_t column = 0;
    for (const Position token : model::selected_tokens(picks, query, scene.entry_tokens, width)) {
      listed.expect({row, column++}, token.value);
    }
  }
}

void topk_to_slots(Stage& stage) { expect_slots(stage, add_listed_tokens(stage)); }

void topk_to_packed_slots(Stage& stage) {
  std::vector<std::vector<Slot>> slots = add_listed_tokens(stage);
  for (std::vector<Slot>& row : slots) {
    std::ranges::sort(row, {}, [](Slot slot) { return std::pair(slot == kNoSlot, slot); });
  }
  const Tensor packed = expect_slots(stage, slots);
  const Tensor counts = stage.add_output("counts", stage.conventions.index_dtype, stage.tokens, {});
  for (int64_t row = 0; row < std::ssize(slots); ++row) {
    const int64_t count = std::ranges::find(slots[row], kNoSlot) - slots[row].begin();
    counts.expect({row}, static_cast<double>(count));
    packed.allow_any_order({row}, count);
  }
}

}  // namespace kvproof::contracts
