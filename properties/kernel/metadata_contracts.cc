// The kernels that tell attention what to read, and those that hand out slots.
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "properties/kernel/stage.h"

namespace kvproof::contracts {
namespace {

// A cell is a token of this rank, or a complete entry.
bool has_cell(const Stage& stage, int32_t position) {
  return model::is_on_rank(stage.config, kPagedGroup, stage.rank, Position{position}) &&
         model::closes_cell(stage.scene.policy(), Position{position});
}

int64_t cells_between(const Stage& stage, int32_t begin, int32_t end) {
  int64_t count = 0;
  for (int32_t position = begin; position < end; ++position)
    count += has_cell(stage, position) ? 1 : 0;
  return count;
}

struct KvList {
  const char* name;
  std::vector<int64_t> values;
  std::vector<int64_t> rows;  // That each value is about.

  void add(int64_t value, int64_t row) {
    values.push_back(value);
    rows.push_back(row);
  }
};

struct KvLists {
  KvList lengths{"kv_lens"};
  KvList page_counts{"page_counts"};
  KvList page_starts{"kv_indptr", {0}, {0}};
  KvList pages{"kv_indices"};
  KvList last_lengths{"kv_last_page_len"};
  KvList slot_starts{"slot_indptr", {0}, {0}};
  KvList slots{"kv_slots"};
};

KvLists kv_lists(const Stage& stage) {
  const Scene& scene = stage.scene;
  const int64_t page_cells = scene.page_tokens / scene.entry_tokens;
  KvLists lists;
  for (int32_t index = 0; index < std::ssize(scene.rows); ++index) {
    const Row& row = scene.rows[index];
    const int64_t length = cells_between(stage, 0, row.end());
    const int64_t count = (length + page_cells - 1) / page_cells;
    const std::vector<int64_t> cells = stage.cells(kPagedGroup, row);
    lists.lengths.add(length, index);
    lists.page_counts.add(count, index);
    for (int64_t column = 0; column < count; ++column) lists.pages.add(cells[column], index);
    lists.page_starts.add(std::ssize(lists.pages.values), index);
    lists.last_lengths.add(length - std::max<int64_t>(count - 1, 0) * page_cells, index);
    for (int32_t at = scene.window_start(row.first_position); at < row.end(); ++at) {
      if (has_cell(stage, at))
        lists.slots.add(stage.slot_of(kPagedGroup, {index, at}).value, index);
    }
    lists.slot_starts.add(std::ssize(lists.slots.values), index);
  }
  return lists;
}

Tensor expect_list(Stage& stage, const KvList& list, Dtype dtype) {
  const Tensor output =
      stage.add({list.name, Role::kOutput, dtype, {std::ssize(list.values)}, 0, kUnwritten});
  output.make_optional();
  output.explain([rows = list.rows](const Shape& at) { return absl::StrCat("row ", rows[at[0]]); });
  for (int64_t at = 0; at < std::ssize(list.values); ++at)
    output.expect({at}, static_cast<double>(list.values[at]));
  return output;
}

}  // namespace

void add_kv_lists(Stage& stage) {
  const KvLists lists = kv_lists(stage);
  const Dtype dtype = stage.conventions.index_dtype;
  for (const KvList* list : {&lists.page_starts, &lists.pages, &lists.slot_starts})
    stage.add_list(list->name, dtype, list->values, 0);
  stage.add_list(lists.last_lengths.name, dtype, lists.last_lengths.values, 1);
  stage.add_list(lists.slots.name, stage.conventions.slot_dtype, lists.slots.values,
                 static_cast<double>(stage.spare_slot().value));
  if (stage.contract.extra == Extra::kRanks)
    stage.add_list(lists.lengths.name, dtype, lists.lengths.values, 1);
}

void attention_metadata(Stage& stage) {
  const Scene& scene = stage.scene;
  stage.add_table(kPagedGroup);
  stage.add_batch();
  if (stage.contract.kind == GroupKind::kWindow)
    stage.add_number("window_tokens", scene.window_tokens);
  const KvLists lists = kv_lists(stage);
  const Dtype dtype = stage.conventions.index_dtype;
  for (const KvList* list :
       {&lists.lengths, &lists.page_counts, &lists.page_starts, &lists.pages, &lists.slot_starts})
    expect_list(stage, *list, dtype);
  expect_list(stage, lists.slots, stage.conventions.slot_dtype);
  const Tensor last_lengths = expect_list(stage, lists.last_lengths, dtype);
  for (int64_t row = 0; row < std::ssize(scene.rows); ++row) {
    if (lists.lengths.values[row] == 0) last_lengths.allow_anything({row}, 1);
  }
  const Tensor causal = stage.add_output("causal_lens", dtype, stage.tokens, {});
  causal.make_optional();
  for (int64_t at = 0; at < std::ssize(stage.tokens); ++at) {
    const int32_t position = stage.tokens[at].position;
    const int64_t count = cells_between(stage, scene.window_start(position), position + 1);
    stage.tokens[at].is_padding() ? causal.allow_anything({at}, 1)
                                  : causal.expect({at}, static_cast<double>(count));
  }
}

// An allocator sees no padding.
void slot_allocation(Stage& stage) {
  const Scene& scene = stage.scene;
  std::vector<int64_t> prefixes;
  std::vector<int64_t> lengths;
  std::vector<int64_t> last_slots;
  for (int32_t index = 0; index < std::ssize(scene.rows); ++index) {
    const Row& row = scene.rows[index];
    if (row.is_padding) continue;
    prefixes.push_back(row.first_position);
    lengths.push_back(row.end());
    last_slots.push_back(row.first_position == 0
                             ? -1
                             : stage.slot_of(kPagedGroup, {index, row.first_position - 1}).value);
  }
  std::vector<StepToken> tokens = stage.tokens;
  std::erase_if(tokens, [](StepToken token) { return token.is_padding(); });
  const Dtype dtype = stage.conventions.slot_dtype;
  const Tensor slots = stage.add_output("slots", dtype, tokens, {});
  std::vector<int64_t> pages;
  for (int64_t at = 0; at < std::ssize(tokens); ++at) {
    const int64_t slot = stage.slot_of(kPagedGroup, tokens[at]).value;
    slots.expect({at}, static_cast<double>(slot));
    if (tokens[at].position % scene.page_tokens == 0) pages.push_back(slot / scene.page_tokens);
  }
  const int64_t spare_page = stage.spare_slot().value / scene.page_tokens;
  if (scene.spare_ordinals > 0) pages.push_back(spare_page);
  stage.add_list("prefix_lens", stage.conventions.index_dtype, prefixes, 0);
  stage.add_list("seq_lens", stage.conventions.index_dtype, lengths, 1);
  stage.add_list("last_slots", dtype, last_slots, static_cast<double>(stage.spare_slot().value));
  stage.add_list("free_pages", dtype, pages, static_cast<double>(spare_page));
  stage.add_number("page_tokens", scene.page_tokens);
}

}  // namespace kvproof::contracts
