#include "properties/kernel/scene_source.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "properties/histories/generator.h"
#include "properties/histories/presets.h"
#include "properties/histories/served_steps.h"
#include "properties/kernel/declared_arrays.h"
#include "properties/search/mutating.h"

namespace kvproof::contracts {
namespace {

using absl::StrCat;
using properties::Dice;

constexpr int32_t kScenesPerHistory = 4;
constexpr int32_t kMostFruitlessHistories = 2000;
// What keeps one case to a few milliseconds.
constexpr int32_t kMostAddedOrdinals = 16384;
constexpr int32_t kMostReadTokens = 2048;

void require(bool holds, const std::string& field, const std::string& cause) {
  if (!holds) throw std::invalid_argument(StrCat("conventions: ", field, " ", cause));
}

void validate_layouts(const Contract& contract, const Conventions& given) {
  require(!given.keeps_slot_zero || given.pad_slot == 0, "keeps_slot_zero", "needs pad_slot of 0");
  require(!given.packed_kv || !given.joint_kv, "packed_kv", "cannot go with joint_kv");
  require(!given.flat_slots || !given.heads_first, "flat_slots", "cannot go with heads_first");
  require(!given.joint_kv || given.value_head_sizes == std::vector{0}, "value_head_sizes",
          "cannot go with joint_kv; see packed_kv");
  require(!given.padded_keys || (given.padded_tokens && !given.decode_only), "padded_keys",
          "needs padded_tokens, and cannot go with decode_only");
  require(!given.fp8_e5m2 || !contract.has_entries(), "fp8_format",
          "cannot be e5m2 for pooled entries");
  if (contract.is_blind()) declared_arrays(contract.kind, given);
}

void validate(const Conventions& given) {
  require(given.null_block <= 0, "null_block", "must be 0 or negative");
  require(given.pad_slot <= 0 && given.pad_slot >= INT32_MIN, "pad_slot",
          "must be 0 or negative, and fit 32 bits");
  require(given.pad_slot < 0 || given.null_block == 0, "pad_slot",
          "can be 0 only if null_block is");
  for (const auto& [name, dtype] : {std::pair("index_dtype", given.index_dtype),
                                    std::pair("position_dtype", given.position_dtype),
                                    std::pair("slot_dtype", given.slot_dtype)}) {
    require(dtype == Dtype::kInt32 || dtype == Dtype::kInt64, name, "must be int32 or int64");
  }
  require(given.kv_dtype == Dtype::kFloat16 || given.kv_dtype == Dtype::kBfloat16 ||
              given.kv_dtype == Dtype::kFloat32,
          "kv_dtype", "must be float16, bfloat16 or float32");
  const double largest = given.fp8_format == Fp8Format::kE4m3fn ? 448 : 240;
  require(given.fp8_limit == 0 || (given.fp8_limit >= 16 && given.fp8_limit <= largest),
          "fp8_limit", StrCat("must be from 16 to ", largest));
  const auto range = [](const char* name, int64_t value, int64_t least, int64_t most) {
    require(least <= value && value <= most, name,
            StrCat("must be from ", least, " to ", most, ", not ", value));
  };
  for (const Choice& choice : choices()) {
    require(!(given.*choice.list).empty(), choice.name, "must not be empty");
    for (const int32_t size : given.*choice.list)
      range(choice.name, size, choice.least, choice.most);
  }
  range("max_model_len", given.max_model_len, 1, kMaxModelLen);
  range("max_step_tokens", given.max_step_tokens, 1, kMaxModelLen);
  range("max_slots", given.max_slots, 1, int64_t{1} << 52);
  range("max_cache_bytes", given.max_cache_bytes, 1, kMostCacheBytes);
}

Scene draw_sizes(Dice& dice, const Contract& contract, const Conventions& conventions) {
  Scene scene;
  for (const Choice& choice : choices()) {
    const std::vector<int32_t>& sizes = conventions.*choice.list;
    const int32_t size = choice.is_optional && sizes.size() == 1 ? sizes[0] : dice.one_of(sizes);
    if (uses(contract, choice)) scene.*choice.size = size;
  }
  scene.pages_per_block = dice.one_of({1, 1, 2, contract.reach == Reach::kTable ? 5 : 1});
  return scene;
}

properties::Geometry tiny_pool(Dice& dice, Config config, const Conventions& conventions) {
  config.max_model_len = std::min(conventions.max_model_len, 8 * config.block_tokens);
  config.max_requests = dice.between(2, 8);
  config.pools[0].num_blocks = dice.between(6, 24);
  config.partial_reuse = dice.percent(30);
  properties::set_dense_strides(config);
  const int32_t reach_tokens = config.block_tokens * dice.between(1, 4);
  return {std::move(config), reach_tokens, 150,
          properties::Features().set(properties::kForks, dice.percent(30))};
}

// Makes a scene differ from its history's step in the ways that an engine's would.
class Stretcher {
 public:
  Stretcher(Dice& dice, const Contract& contract, const Conventions& conventions, Scene scene)
      : dice_(dice), contract_(contract), conventions_(conventions), scene_(std::move(scene)) {}

  Scene stretch(const ServedStep& step) {
    for (const ServedRow& row : step.rows) add_row(row);
    next_block_ = static_cast<int32_t>(scene_.num_blocks());
    if (scene_.rows.empty()) return scene_;
    if (dice_.percent(5)) {
      // Past the tiles that a scan over rows may take for enough.
      const int32_t most = contract_.reach == Reach::kTable ? 1024 : 128;
      repeat_rows(dice_.one_of({128, 128, 256, most}) + dice_.between(1, 12));
      return finish();
    }
    if (dice_.percent(15)) repeat_rows(dice_.percent(20) ? dice_.between(33, 70) : 6);
    if (dice_.percent(contract_.reach == Reach::kStep ? 0 : 15)) lengthen_history(any_row());
    if (dice_.percent(10)) lengthen_chunk(any_row());
    return finish();
  }

  // Only short rows grow, or the mutants of mutants would do so all night.
  Scene stretch_again() {
    constexpr int32_t kShortTokens = 256;
    std::erase_if(scene_.rows, [&](const Row& row) { return row.is_padding || dice_.percent(20); });
    if (scene_.rows.empty()) return scene_;
    for (Row& row : scene_.rows) row.draft_blocks.clear();
    scene_.first_block = 0;
    next_block_ = static_cast<int32_t>(scene_.num_blocks());
    if (Row& row = any_row(); row.end() < kShortTokens && row.token_count > 0)
      contract_.reach == Reach::kStep || dice_.percent(50) ? lengthen_chunk(row)
                                                           : lengthen_history(row);
    return finish();
  }

 private:
  Scene finish() {
    // Many kernels have a path of their own for such a batch.
    if (conventions_.decode_only || dice_.percent(10)) keep_last_tokens();
    conventions_.decode_only ? pad_decodes() : pad();
    pad_arrays();
    cut_chunks();
    add_drafts();
    scene_.seed = dice_.bits();
    place_blocks();
    return scene_;
  }

  void keep_last_tokens() {
    std::erase_if(scene_.rows, [](const Row& row) { return row.token_count == 0; });
    for (Row& row : scene_.rows) {
      row.first_position = row.end() - 1;
      row.token_count = 1;
    }
  }

  Row& any_row() { return scene_.rows[dice_.between(0, std::ssize(scene_.rows) - 1)]; }

  void add_row(const ServedRow& served) {
    if (served.blocks.empty() || (served.batch.token_count == 0 && !conventions_.empty_rows))
      return;
    Row row{false, served.batch.first_position.value, served.batch.token_count, served.blocks[0]};
    if (served.blocks.size() > 1) row.own_block = served.blocks[1][0];
    // Most steps of a server are decodes.
    if (row.token_count > 1 && dice_.percent(25)) {
      row.first_position = row.end() - 1;
      row.token_count = 1;
    }
    scene_.rows.push_back(std::move(row));
  }

  // Each copy shares its original's prefix.
  void repeat_rows(size_t count) {
    while (scene_.rows.size() < count) {
      Row row = any_row();
      if (const Row& other = any_row();
          count > 128 && other.token_count > 0 && other.end() < row.end())
        row = other;
      row.token_count = std::min(row.token_count, dice_.between(1, 3));
      row.blocks.resize(row.first_position / scene_.block_tokens());
      while (std::ssize(row.blocks) < scene_.blocks_for(row.end())) row.blocks.push_back(fresh());
      if (row.own_block != kNoBlock) row.own_block = fresh();
      scene_.rows.push_back(std::move(row));
    }
  }

  BlockId fresh() { return BlockId{next_block_++}; }

  // Returns the tokens of the blocks, which go before the one that the step starts in.
  int32_t insert_blocks(Row& row, int32_t tokens) {
    const int32_t room = (conventions_.max_model_len - row.end()) / scene_.block_tokens();
    const int32_t count = std::min({scene_.blocks_for(tokens), room, kMostAddedOrdinals});
    model::BlockList added(count);
    for (int32_t at = 0; at < count; ++at) {
      added[at] = fresh();
      std::swap(added[at], added[dice_.between(0, at)]);
    }
    row.blocks.insert(row.blocks.begin() + row.first_position / scene_.block_tokens(),
                      added.begin(), added.end());
    return count * scene_.block_tokens();
  }

  void lengthen_history(Row& row) {
    const int32_t most = contract_.reach == Reach::kTable
                             ? conventions_.max_model_len
                             : dice_.one_of({256, 256, kMostReadTokens, 2 * scene_.window_tokens});
    const int32_t tokens = dice_.percent(30) ? most : dice_.between(0, most);
    row.first_position += insert_blocks(row, tokens);
    if (scene_.window_tokens == 0) return;
    // Released blocks cost nothing, so a window can move far.
    const int32_t stale = scene_.window_start(row.first_position) / scene_.block_tokens();
    const int32_t room = (conventions_.max_model_len - row.end()) / scene_.block_tokens();
    const int32_t skipped = stale > 0 && dice_.percent(30) ? std::min(room, kMostAddedOrdinals) : 0;
    std::fill_n(row.blocks.begin(), stale, kNoBlock);
    if (skipped == 0) return;
    // Data follows from block and position, so what moves cannot stay shared.
    for (BlockId& block : row.blocks) block = block == kNoBlock ? block : fresh();
    row.blocks.insert(row.blocks.begin(), skipped, kNoBlock);
    row.first_position += skipped * scene_.block_tokens();
  }

  void lengthen_chunk(Row& row) {
    row.token_count += insert_blocks(row, dice_.between(0, contract_.most_step_tokens));
  }

  void pad_decodes() {
    while (conventions_.padded_tokens && dice_.percent(35)) insert_padding(1);
  }

  void insert_padding(int32_t tokens) {
    const auto last = static_cast<int32_t>(scene_.rows.size());
    scene_.rows.insert(scene_.rows.begin() + dice_.one_of({last, dice_.between(0, last)}),
                       Row{true, 0, tokens});
  }

  void pad() {
    const bool rows_take_tokens = conventions_.indirect_rows && conventions_.padded_tokens &&
                                  contract_.reach != Reach::kHistory;
    while (dice_.percent(25)) {
      const int32_t tokens = rows_take_tokens ? dice_.between(0, 3) : 0;
      if (tokens == 0 && !conventions_.empty_rows) break;
      insert_padding(tokens);
    }
    if (conventions_.padded_tokens) scene_.padded_tokens = dice_.one_of({0, 0, 1, 2, 7});
  }

  void pad_arrays() {
    if (conventions_.padded_strides) scene_.stride_padding = dice_.one_of({0, 0, 1, 3});
    if (conventions_.stale_cells) scene_.stale_cells = dice_.between(0, 1);
    if (conventions_.indirect_rows) scene_.spare_rows = dice_.between(0, 3);
    scene_.spare_ordinals = dice_.one_of({0, 0, 1, 5});
  }

  // Keeps the ends of the longest chunks, as if earlier steps had done the rest.
  void cut_chunks() {
    const int32_t most = std::min(contract_.most_step_tokens, conventions_.max_step_tokens);
    while (!scene_.rows.empty() && scene_.step_tokens() > most) {
      Row& row = *std::ranges::max_element(scene_.rows, {}, &Row::token_count);
      const int32_t cut = std::min(row.token_count / 2, scene_.step_tokens() - most);
      if (cut == 0) break;
      row.first_position += cut;
      row.token_count -= cut;
    }
    for (Row& row : scene_.rows) {
      if (conventions_.unaligned_chunks || row.is_padding) continue;
      row.token_count += row.first_position % scene_.entry_tokens;
      row.first_position -= row.first_position % scene_.entry_tokens;
    }
  }

  void add_drafts() {
    for (Row& row : scene_.rows) {
      const int32_t most = row.is_padding ? 0 : std::min(scene_.draft_tokens, row.token_count - 1);
      if (most <= 0) continue;
      row.draft_blocks.resize(dice_.one_of({most, dice_.between(0, most)}));
      for (BlockId& block : row.draft_blocks) block = fresh();
    }
  }

  // Overflow never happens at low ids, so some pools straddle a power of two or end at the limit.
  void place_blocks() {
    const int64_t count = scene_.num_blocks();
    const int64_t lowest = conventions_.null_block == 0 ? 1 : 0;
    const int64_t highest = most_blocks(scene_, contract_, conventions_) - count;
    const int64_t unit = contract_.block_bytes != nullptr
                             ? contract_.block_bytes(scene_, conventions_)
                             : dice_.one_of({1, scene_.rank_tokens()});
    const int64_t edge = (int64_t{1} << dice_.one_of({16, 24, 31, 32, 33})) / unit - count / 2;
    const int64_t first = dice_.percent(80) ? lowest : dice_.one_of({edge, highest});
    scene_.first_block = static_cast<int32_t>(std::max(std::min(first, highest), lowest));
  }

  Dice& dice_;
  const Contract& contract_;
  const Conventions& conventions_;
  Scene scene_;
  int32_t next_block_ = 0;
};

}  // namespace

bool uses(const Contract& contract, const Choice& choice) {
  const auto is = [&](auto... sizes) { return ((choice.size == sizes) || ...); };
  if (is(&Scene::entry_tokens, &Scene::ring_tokens)) return contract.has_entries();
  if (is(&Scene::ranks, &Scene::interleave_tokens)) return contract.extra == Extra::kRanks;
  if (is(&Scene::value_head_size)) return contract.has_heads();
  if (is(&Scene::draft_tokens)) return contract.extra == Extra::kDrafts;
  return !is(&Scene::window_tokens) || contract.kind == GroupKind::kWindow;
}

bool has_room(const Scene& sizes, const Contract& contract, const Conventions& conventions) {
  return has_legal_sizes(sizes, contract, conventions) &&
         most_blocks(sizes, contract, conventions) >= 3;
}

SceneSource::SceneSource(const Contract& contract, const Conventions& conventions)
    : contract_(contract), conventions_(conventions) {
  validate(conventions);
  validate_layouts(contract, conventions);
}

Scene SceneSource::scene_at(uint64_t seed, int64_t index) {
  const auto batch = static_cast<uint64_t>(index / kScenesPerHistory);
  const auto place = static_cast<size_t>(index % kScenesPerHistory);
  if (batch_key_ == std::pair(seed, batch)) return batch_[place];
  batch_key_.reset();
  batch_.clear();
  for (uint64_t tries = 0; batch_.size() < kScenesPerHistory; ++tries) {
    require(tries < kMostFruitlessHistories * (batch_.size() + 1),
            StrCat("no case of ", contract_.name),
            contract_.has_entries()
                ? "fits; entry_tokens must divide page_tokens (16 times, if tiled), ring_tokens be "
                  "at least entry_tokens - 1, and the limits leave room for a few blocks"
            : contract_.extra == Extra::kRanks
                ? "fits; interleave_tokens must divide 1, 2 or 5 times page_tokens, and the limits "
                  "leave room for a few blocks"
                : "fits; max_slots and max_cache_bytes must leave room for a few blocks");
    add_scenes_of_a_history({seed, batch, 1, tries});
  }
  batch_key_ = {seed, batch};
  return batch_[place];
}

Scene SceneSource::mutant_of(const Scene& parent, uint64_t seed, int64_t index) const {
  constexpr int32_t kMostTries = 20;
  Dice dice = properties::mutant_dice(seed, index);
  for (int32_t tries = 0; tries < kMostTries; ++tries) {
    Scene mutant = Stretcher(dice, contract_, conventions_, parent).stretch_again();
    if (is_legal(mutant, contract_, conventions_)) return mutant;
  }
  Scene with_other_data = parent;
  with_other_data.seed = dice.bits();
  return with_other_data;
}

void SceneSource::add_scenes_of_a_history(const rc::Random::Key& key) {
  rc::Random random(key);
  Dice dice(random.split());
  const Scene sizes = draw_sizes(dice, contract_, conventions_);
  if (!has_room(sizes, contract_, conventions_)) return;
  const Config config = config_of(sizes, contract_, conventions_);
  std::vector<ServedStep> steps = served_steps(
      properties::generate_history(random, dice, tiny_pool(dice, config, conventions_)));
  for (int32_t count = 0; count < kScenesPerHistory && !steps.empty(); ++count) {
    // Of two steps, the one with more rows has more to get wrong.
    const auto any = [&] { return steps.begin() + dice.between(0, std::ssize(steps) - 1); };
    const auto step =
        std::ranges::max({any(), any()}, {}, [](auto one) { return one->rows.size(); });
    Scene scene = Stretcher(dice, contract_, conventions_, sizes).stretch(*step);
    if (is_legal(scene, contract_, conventions_)) batch_.push_back(std::move(scene));
    steps.erase(step);
  }
}

}  // namespace kvproof::contracts
