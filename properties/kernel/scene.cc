#include "properties/kernel/scene.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "properties/kernel/contracts.h"

namespace kvproof::contracts {
namespace {

constexpr int64_t kMostInt32 = std::numeric_limits<int32_t>::max();

std::map<BlockId, int32_t> uses_of_blocks(const Scene& scene) {
  std::map<BlockId, int32_t> uses;
  for (const Row& row : scene.rows) {
    for (const BlockId block : row.blocks) ++uses[block];
    for (const BlockId block : row.draft_blocks) ++uses[block];
    ++uses[row.own_block];
  }
  uses.erase(kNoBlock);
  return uses;
}

bool is_legal(const Row& row, const Scene& scene, const Contract& contract,
              const Conventions& conventions, const std::map<BlockId, int32_t>& uses) {
  if (row.token_count == 0 && !conventions.empty_rows) return false;
  if (conventions.decode_only && row.token_count != 1) return false;
  if (row.is_padding) {
    if (conventions.decode_only) return conventions.padded_tokens;
    return row.token_count == 0 || (conventions.indirect_rows && conventions.padded_tokens &&
                                    contract.reach != Reach::kHistory);
  }
  if (row.end() > conventions.max_model_len) return false;
  if (!conventions.unaligned_chunks && row.first_position % scene.entry_tokens != 0) return false;
  if (std::ssize(row.blocks) < scene.blocks_for(row.end())) return false;
  const int32_t first_written = row.first_position / scene.block_tokens();
  for (int32_t ordinal = scene.window_start(row.first_position) / scene.block_tokens();
       ordinal < scene.blocks_for(row.end()); ++ordinal) {
    const BlockId block = row.blocks[ordinal];
    if (block == kNoBlock || (ordinal >= first_written && uses.at(block) > 1)) return false;
  }
  return true;
}

}  // namespace

int32_t Scene::step_tokens() const {
  int32_t tokens = padded_tokens;
  for (const Row& row : rows) tokens += row.token_count;
  return tokens;
}

std::vector<int32_t> Scene::used_blocks() const {
  std::vector<int32_t> used;
  for (const auto& [block, uses] : uses_of_blocks(*this)) used.push_back(block.value);
  return used;
}

int32_t Scene::spare_block() const {
  int32_t spare = 0;
  for (const int32_t block : used_blocks()) spare += block == spare ? 1 : 0;
  return spare;
}

int64_t Scene::num_blocks() const {
  const std::vector<int32_t> used = used_blocks();
  return int64_t{first_block} + std::max<int64_t>(used.empty() ? 0 : used.back(), used.size()) + 1;
}

const std::vector<Choice>& choices() {
  using C = Conventions;
  static const std::vector<Choice> all = {
      {"page_tokens", &Scene::page_tokens, &C::page_tokens, 1, 8192},
      {"entry_tokens", &Scene::entry_tokens, &C::entry_tokens, 1, kMaxEntryTokens},
      {"ring_tokens", &Scene::ring_tokens, &C::ring_tokens, 1, 8192},
      {"window_tokens", &Scene::window_tokens, &C::window_tokens, 0, kMaxModelLen},
      {"kv_heads", &Scene::kv_heads, &C::kv_heads, 1, 128},
      {"queries_per_kv_head", &Scene::queries_per_kv_head, &C::queries_per_kv_head, 1, 128},
      {"head_sizes", &Scene::head_size, &C::head_sizes, 4, 1024},
      {"latent_sizes", &Scene::latent_size, &C::latent_sizes, 1, 4096},
      {"rope_sizes", &Scene::rope_size, &C::rope_sizes, 0, 1024},
      {"topk_widths", &Scene::topk_width, &C::topk_widths, 1, 8192},
      {"draft_tokens", &Scene::draft_tokens, &C::draft_tokens, 0, kMaxDraftTokens},
      {"ranks", &Scene::ranks, &C::ranks, 1, kMaxRanks},
      {"interleave_tokens", &Scene::interleave_tokens, &C::interleave_tokens, 1, 8192},
      {"value_head_sizes", &Scene::value_head_size, &C::value_head_sizes, 0, 1024, true}};
  return all;
}

Config config_of(const Scene& scene, const Contract& contract, const Conventions& conventions) {
  Config config{.block_tokens = scene.block_tokens(),
                .pools = {{}},
                .ranks = scene.ranks,
                .interleave_tokens = scene.interleave_tokens};
  GroupConfig paged{.name = "paged", .page_tokens = scene.page_tokens};
  if (contract.has_entries()) {
    paged.kind = GroupKind::kPooled;
    paged.entry_tokens = scene.entry_tokens;
    paged.page_layout = conventions.page_layout;
    if (scene.entry_tokens > 1) paged.ring = 1;
  } else {
    // The cache has no window of 1, and one of 2 keeps all that it would.
    paged.kind = scene.window_tokens > 0 ? GroupKind::kWindow : GroupKind::kFull;
    paged.window_tokens = scene.window_tokens > 0 ? std::max(scene.window_tokens, 2) : 0;
    paged.latent_bytes = 4;
  }
  config.groups = {paged};
  if (paged.ring) {
    config.groups.push_back(
        {.name = "ring", .kind = GroupKind::kRing, .ring_tokens = scene.ring_tokens});
  } else if (contract.kind == GroupKind::kSsm) {
    config.groups.push_back({.name = "state", .kind = GroupKind::kSsm, .state_bytes = 4});
  }
  return config;
}

int64_t most_blocks(const Scene& scene, const Contract& contract, const Conventions& conventions) {
  const int64_t slots = conventions.slot_dtype == Dtype::kInt32
                            ? std::min(conventions.max_slots, kMostInt32 + 1)
                            : conventions.max_slots;
  const int64_t block_slots = std::max(
      scene.pages_per_block * (scene.page_tokens + scene.stride_padding), scene.ring_tokens);
  const int64_t most = std::min(kMostInt32 / scene.pages_per_block, slots / block_slots);
  if (contract.block_bytes == nullptr) return most;
  return std::min(most, conventions.max_cache_bytes / contract.block_bytes(scene, conventions));
}

bool has_legal_sizes(const Scene& scene, const Contract& contract, const Conventions& conventions) {
  if (scene.rank_tokens() % scene.interleave_tokens != 0 || scene.block_tokens() > kMaxBlockTokens)
    return false;
  if (contract.build == mla_attention || contract.build == sparse_mla_attention)
    return scene.latent_size > 1;
  if (scene.value_size() < 2 && contract.has_heads()) return false;
  if (!contract.has_entries()) return true;
  const int32_t tile = conventions.page_layout == PageLayout::kTiled ? 16 : 1;
  return scene.page_tokens % (scene.entry_tokens * tile) == 0 &&
         scene.ring_tokens >= scene.entry_tokens - 1 &&
         (contract.kind != GroupKind::kRing || scene.entry_tokens > 1);
}

bool is_legal(const Scene& scene, const Contract& contract, const Conventions& conventions) {
  const std::map<BlockId, int32_t> uses = uses_of_blocks(scene);
  const auto computes = [](const Row& row) { return !row.is_padding && row.token_count > 0; };
  return has_legal_sizes(scene, contract, conventions) &&
         std::ranges::any_of(scene.rows, computes) &&
         scene.first_block >= (conventions.null_block == 0 ? 1 : 0) &&
         scene.num_blocks() <= most_blocks(scene, contract, conventions) &&
         scene.step_tokens() <= conventions.max_step_tokens &&
         (!conventions.decode_only || scene.padded_tokens == 0) &&
         std::ranges::all_of(scene.rows, [&](const Row& row) {
           return is_legal(row, scene, contract, conventions, uses);
         });
}

std::vector<std::string> situations_of(const Scene& scene, const Contract& contract,
                                       const Conventions& conventions) {
  std::set<std::string> names;
  const auto note = [&](bool holds, const char* name) {
    if (holds) names.insert(name);
  };
  for (const Row& row : scene.rows) {
    note(row.token_count == 0, "empty row");
    note(row.is_padding && row.token_count > 0, "padding row with tokens");
    if (row.is_padding || row.token_count == 0) continue;
    note(row.first_position > 0 && row.token_count == 1, "decode");
    note(row.first_position > 0 && row.token_count > 1, "chunked prefill");
    note(row.token_count > 1024, "more than 1,024 tokens in a row");
    note(row.first_position / scene.page_tokens < (row.end() - 1) / scene.page_tokens,
         "chunk crosses a page");
    note(row.end() % scene.page_tokens == 0, "sequence fills its last page");
    note(row.first_position % scene.entry_tokens != 0, "chunk starts inside an entry");
    note(row.end() > 1 << 16, "position past 2^16");
    note(scene.window_start(row.end() - 1) > 0, "window has moved");
    note(!row.draft_blocks.empty(), "drafts");
    note(row.blocks[0] == kNoBlock, "released block");
  }
  for (const auto& [block, uses] : uses_of_blocks(scene)) note(uses > 1, "shared prefix");
  note(scene.ranks > 1 && scene.interleave_tokens > scene.page_tokens,
       "interleave longer than a page");
  note(scene.rows.size() > 1, "several rows");
  note(scene.rows.size() > 32, "more than 32 rows");
  note(scene.rows.size() > 128, "more than 128 rows");
  note(scene.padded_tokens > 0, "padded tokens");
  note(scene.stride_padding > 0, "padded strides");
  note(scene.stale_cells > 0, "stale cells");
  const int64_t blocks = scene.num_blocks();
  note(blocks > 1 << 16, "block id past 2^16");
  note(blocks * scene.rank_tokens() > kMostInt32 + 1, "slot past 2^31");
  note(contract.block_bytes != nullptr &&
           blocks * contract.block_bytes(scene, conventions) > 2 * (kMostInt32 + 1),
       "cache past 2^32 bytes");
  return {names.begin(), names.end()};
}

}  // namespace kvproof::contracts
