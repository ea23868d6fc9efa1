#include "properties/kernel/stage.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/mix.h"

namespace kvproof::contracts {
namespace {

using absl::StrCat;
using properties::mix;

model::BlockList blocks_of(int32_t group, const Row& row) {
  if (group == kPagedGroup) return row.blocks;
  model::BlockList blocks = {row.own_block};
  std::ranges::copy(row.draft_blocks, std::back_inserter(blocks));
  return blocks;
}

std::string token_words(StepToken token) {
  return token.is_padding() ? "padding" : StrCat("row ", token.row, ", position ", token.position);
}

}  // namespace

Shape SlotAxes::index(int64_t slot, int64_t head, int64_t channel) const {
  if (is_flat) return has_heads ? Shape{slot, head, channel} : Shape{slot, channel};
  const auto [page, token] = std::div(slot, int64_t{page_tokens});
  if (!has_heads) return {page, token, channel};
  return {page, heads_first ? head : token, heads_first ? token : head, channel};
}

Stage::Stage(const Scene& unplaced, const Contract& its_contract,
             const Conventions& its_conventions, int32_t its_rank, bool poisoned_zones)
    : CaseBuilder(unplaced.seed, poisoned_zones),
      scene(unplaced),
      contract(its_contract),
      conventions(its_conventions),
      config(config_of(scene, contract, conventions)),
      rank(its_rank),
      num_blocks_(scene.num_blocks()),
      spare_block_(scene.first_block + scene.spare_block()) {
  const auto place = [&](BlockId& block) {
    block.value += block == kNoBlock ? 0 : scene.first_block;
  };
  for (int32_t index = 0; index < std::ssize(scene.rows); ++index) {
    Row& row = scene.rows[index];
    std::ranges::for_each(row.blocks, place);
    place(row.own_block);
    std::ranges::for_each(row.draft_blocks, place);
    ordinals_ = std::max<int32_t>(ordinals_, std::ssize(row.blocks) + scene.spare_ordinals);
    for (int32_t at = 0; at < row.token_count; ++at) {
      tokens.push_back(row.is_padding ? StepToken{} : StepToken{index, row.first_position + at});
    }
  }
  tokens.resize(scene.step_tokens());
}

Slot Stage::slot_of(int32_t group, StepToken token) const {
  if (token.is_padding()) return kNoSlot;
  const Row& row = scene.rows[token.row];
  const Position position{token.position};
  if (group == kPagedGroup) return model::slot_on_rank(config, group, rank, row.blocks, position);
  const model::BlockList blocks =
      model::blocks_to_write(config, group, blocks_of(group, row), std::ssize(row.draft_blocks),
                             row.end() - 1 - token.position);
  return model::slot_of(config, group, blocks, position);
}

int64_t Stage::slot_or_pad(int32_t group, StepToken token) const {
  const Slot slot = slot_of(group, token);
  return slot == kNoSlot ? conventions.pad_slot : slot.value;
}

uint64_t Stage::draw(uint64_t a, uint64_t b, uint64_t c) const {
  return mix(mix(mix(scene.seed, a), b), c);
}

int32_t Stage::table_row(int32_t row) const {
  if (scene.spare_rows == 0) return row;
  return static_cast<int32_t>(scene.rows.size()) + scene.spare_rows - 1 - row;
}

int32_t Stage::pages_per_block(int32_t group) const {
  return group == kPagedGroup ? scene.pages_per_block : 1;
}

std::vector<int64_t> Stage::cells(int32_t group, const Row& row) const {
  const int32_t pages = pages_per_block(group);
  std::vector<PageIndex> own = model::table_row(config, group, blocks_of(group, row));
  const int64_t ordinals =
      group == kPagedGroup ? ordinals_ : 1 + scene.draft_tokens + scene.spare_ordinals;
  own.resize(ordinals * pages, kBadPageIndex);
  // A row's last owner has left behind blocks that are now another request's, or free.
  const Row& other = scene.rows[draw(row.end()) % scene.rows.size()];
  const BlockId last =
      other.token_count == 0 || other.is_padding || &other == &row
          ? spare_block_
          : model::block_of(config, group, blocks_of(group, other), Position{other.end() - 1});
  std::vector<int64_t> all;
  for (const PageIndex page : own) {
    const int64_t column = std::ssize(all);
    const BlockId stale = column / pages % 2 == 0 ? last : spare_block_;
    all.push_back(page != kBadPageIndex ? page.value
                  : scene.stale_cells == 0 || row.is_padding
                      ? conventions.null_block
                      : int64_t{stale.value} * pages + column % pages);
  }
  return all;
}

Tensor Stage::add_table(int32_t group, Role role) {
  const int64_t rows = std::ssize(scene.rows);
  const Row unused;
  std::vector<const Row*> owners(rows + scene.spare_rows, &unused);
  std::vector<int64_t> table_rows;
  for (int32_t row = 0; row < rows; ++row) {
    owners[table_row(row)] = &scene.rows[row];
    table_rows.push_back(scene.rows[row].is_padding ? -1 : table_row(row));
  }
  // A cell read from outside the table is wrong, but leads nowhere that would crash.
  const Tensor table = add({"block_table",
                            role,
                            conventions.index_dtype,
                            {std::ssize(owners), std::ssize(cells(group, unused))},
                            scene.stride_padding,
                            spare_block_.value * pages_per_block(group)});
  for (int64_t row = 0; row < std::ssize(owners); ++row) {
    int64_t column = 0;
    for (const int64_t cell : cells(group, *owners[row])) {
      table.set({row, column++}, static_cast<double>(cell));
    }
  }
  if (conventions.indirect_rows) add_list("table_rows", conventions.index_dtype, table_rows, 0);
  if (group == kOwnGroup) {
    if (contract.kind == GroupKind::kRing) add_number("ring_tokens", scene.ring_tokens);
    return table;
  }
  add_number("page_tokens", scene.page_tokens);
  if (contract.has_entries()) add_number("entry_tokens", scene.entry_tokens);
  if (contract.extra != Extra::kRanks) return table;
  add_number("ranks", scene.ranks);
  add_number("rank", rank);
  add_number("interleave_tokens", scene.interleave_tokens);
  return table;
}

void Stage::add_batch() {
  std::vector<int64_t> starts = {0};
  std::vector<int64_t> lengths;
  std::vector<int64_t> positions;
  for (const Row& row : scene.rows) {
    starts.push_back(starts.back() + row.token_count);
    lengths.push_back(row.end());
  }
  positions.reserve(tokens.size());
  for (const StepToken token : tokens) positions.push_back(token.position);
  add_list("query_start_loc", conventions.index_dtype, starts, 0);
  add_list("seq_lens", conventions.index_dtype, lengths, 1);
  add_list("positions", conventions.position_dtype, positions, 0);
  add_token_rows();
}

void Stage::add_token_rows() {
  std::vector<int64_t> rows;
  rows.reserve(tokens.size());
  for (const StepToken token : tokens) rows.push_back(token.row);
  add_list("token_rows", conventions.index_dtype, rows, 0);
}

std::vector<StepToken> Stage::add_gather_batch() {
  const model::Policy policy{.entry_tokens = scene.entry_tokens};
  std::vector<StepToken> gathered;
  std::vector<int64_t> starts = {0};
  std::vector<int64_t> lengths;
  for (int32_t row = 0; row < std::ssize(scene.rows); ++row) {
    lengths.push_back(scene.rows[row].end());
    const model::Footprint read = model::reads(policy, scene.rows[row].queries());
    for (const auto [last] : model::cells_of(policy, read)) gathered.push_back({row, last});
    starts.push_back(std::ssize(gathered));
  }
  add_list("seq_lens", conventions.index_dtype, lengths, 1);
  add_list("gather_start_loc", conventions.index_dtype, starts, 0);
  return gathered;
}

void Stage::add_slots(const std::string& name, int32_t group) {
  std::vector<int64_t> slots;
  slots.reserve(tokens.size());
  for (const StepToken token : tokens) slots.push_back(slot_or_pad(group, token));
  // A captured graph pads the model's tensors further than the slots.
  if (conventions.padded_keys && !contract.has_entries())
    slots.resize(slots.size() - (scene.padded_tokens + 1) / 2);
  const Slot spare =
      model::slot_of(config, group, {spare_block_}, Position{scene.entry_tokens - 1});
  add_list(name, conventions.slot_dtype, slots, static_cast<double>(spare.value));
}

Tensor Stage::add_token_data(const std::string& name, Dtype dtype, Shape shape) {
  shape.insert(shape.begin(), std::ssize(tokens));
  return add({name, Role::kInput, dtype, std::move(shape), gap_bytes(scene) / size_of(dtype)});
}

Tensor Stage::add_output(const std::string& name, Dtype dtype, const std::vector<StepToken>& of,
                         Shape shape) {
  shape.insert(shape.begin(), std::ssize(of));
  const bool is_index = dtype == Dtype::kInt32 || dtype == Dtype::kInt64;
  const double poison = is_index ? kUnwritten : size_of(dtype) == 1 ? 165 : NAN;
  const Tensor output = add({name, Role::kOutput, dtype, std::move(shape), 0, poison});
  explain_tokens(output, of);
  return output;
}

void Stage::explain_tokens(const Tensor& array, const std::vector<StepToken>& of) {
  array.explain([of](const Shape& index) { return token_words(of[index[0]]); });
}

Tensor Stage::add_pool(ArraySpec spec, int32_t group, int64_t rows) {
  const int64_t block_rows = pages_per_block(group) * rows;
  spec.shape.insert(spec.shape.begin(), num_blocks_ * block_rows);
  spec.gap_elements += gap_bytes(scene) / size_of(spec.dtype);
  std::vector<int32_t> blocks = scene.used_blocks();
  blocks.push_back(spare_block_.value);
  spec.used.emplace();
  for (const int64_t block : blocks) {
    for (int64_t row = 0; row < block_rows; ++row) spec.used->push_back(block * block_rows + row);
  }
  return add(spec);
}

Tensor Stage::add_cache(ArraySpec spec, int32_t group) {
  return add_pool(std::move(spec), group, 1);
}

Tensor Stage::add_slot_cache(ArraySpec spec, size_t token_axis) {
  spec.inner_gap_elements = inner_gap_bytes(scene, conventions) / size_of(spec.dtype);
  add_number("page_tokens", scene.page_tokens);
  if (!conventions.flat_slots) return add_cache(std::move(spec), kPagedGroup);
  spec.shape.erase(spec.shape.begin() + static_cast<std::ptrdiff_t>(token_axis));
  spec.swapped_axis = 0;
  return add_pool(std::move(spec), kPagedGroup, scene.page_tokens);
}

KvCache Stage::add_mla_cache(Role role, std::optional<double> poison) {
  const Shape page = {scene.page_tokens, scene.latent_size + scene.rope_size};
  const Tensor cache = add_slot_cache({"cache", role, conventions.kv_dtype, page, 0, poison}, 0);
  explain_slots(cache, 1);
  return {cache, cache, {scene.page_tokens, conventions.flat_slots, false}};
}

KvCache Stage::add_kv_cache(Role role, Dtype dtype, std::optional<double> key_poison,
                            std::optional<double> value_poison) {
  const auto add_heads = [&](const char* name, int64_t channels, std::optional<double> poison) {
    ArraySpec spec{name, role, dtype, {scene.page_tokens, scene.kv_heads, channels}, 0, poison};
    size_t token_axis = conventions.heads_first || conventions.packed_kv ? 1 : 0;
    if (token_axis == 1) std::swap(spec.shape[0], spec.shape[1]);
    if (conventions.joint_kv) {
      spec.shape.insert(spec.shape.begin(), 2);
      ++token_axis;
    }
    if (conventions.inner_strides && draw(0, 1) % 2 == 0) spec.swapped_axis = spec.shape.size() - 2;
    return add_slot_cache(std::move(spec), token_axis);
  };
  const auto add_both = [&]() -> KvCache {
    if (conventions.packed_kv) {
      const Tensor both = add_heads("kv_cache", scene.head_size + scene.value_size(), value_poison);
      const bool transposes = !conventions.heads_first && !conventions.flat_slots;
      return {add_channels("key_cache", both, 0, scene.head_size, transposes),
              add_channels("value_cache", both, scene.head_size, scene.value_size(), transposes)};
    }
    if (conventions.joint_kv) {
      const Tensor both = add_heads("kv_cache", scene.head_size, value_poison);
      return {add_slice("key_cache", both, 0), add_slice("value_cache", both, 1)};
    }
    return {add_heads("key_cache", scene.head_size, key_poison),
            add_heads("value_cache", scene.value_size(), value_poison)};
  };
  KvCache cache = add_both();
  cache.axes = {scene.page_tokens, conventions.flat_slots, true, conventions.heads_first};
  explain_slots(cache.keys, conventions.heads_first ? 2 : 1);
  explain_slots(cache.values, conventions.heads_first ? 2 : 1);
  return cache;
}

void Stage::explain_slots(const Tensor& cache, size_t token_axis) {
  cache.explain([placed = scene, token_axis,
                 is_flat = conventions.flat_slots](const Shape& index) -> std::string {
    const int64_t slot = is_flat ? index[0] : index[0] * placed.page_tokens + index[token_axis];
    const BlockId block{static_cast<int32_t>(slot / placed.rank_tokens())};
    for (int32_t row = 0; row < std::ssize(placed.rows); ++row) {
      const model::BlockList& blocks = placed.rows[row].blocks;
      const auto ordinal = std::ranges::find(blocks, block) - blocks.begin();
      if (ordinal == std::ssize(blocks)) continue;
      if (placed.ranks > 1) return StrCat("slot ", slot, ", of row ", row);
      const int64_t position = ordinal * placed.block_tokens() + slot % placed.block_tokens();
      return StrCat("slot ", slot, ", of ", token_words({row, static_cast<int32_t>(position)}));
    }
    return StrCat("slot ", slot, ", which no row owns");
  });
}

}  // namespace kvproof::contracts
