#include "properties/kernel/situations.h"

#include <algorithm>

#include "properties/kernel/scene_source.h"

namespace kvproof::contracts {

namespace {

// The most blocks that a pool can have, which is with the smallest sizes that go together.
int64_t most_blocks_of_any_scene(const Contract& contract, const Conventions& conventions) {
  Scene scene;
  for (const Choice& choice : choices()) {
    if (uses(contract, choice)) scene.*choice.size = std::ranges::min(conventions.*choice.list);
  }
  int64_t most = 0;
  for (const int32_t page_tokens : conventions.page_tokens) {
    scene.page_tokens = page_tokens;
    if (has_legal_sizes(scene, contract, conventions))
      most = std::max(most, most_blocks(scene, contract, conventions));
  }
  return most;
}

}  // namespace

search::Aims aims_of(const Contract& contract, const Conventions& conventions) {
  constexpr int64_t kPast16Bits = (int64_t{1} << 16) + 1;
  const auto most = [](const std::vector<int32_t>& sizes) { return std::ranges::max(sizes); };
  const bool has_cache = contract.block_bytes != nullptr;
  const bool may_have_window = contract.kind == GroupKind::kWindow;
  const bool has_window = may_have_window && most(conventions.window_tokens) > 0;
  const bool has_large_cache = has_cache && conventions.max_cache_bytes > (int64_t{1} << 32);
  const bool has_large_slots =
      conventions.slot_dtype == Dtype::kInt64 && conventions.max_slots > (int64_t{1} << 31);
  const std::pair<const char*, bool> situations[] = {
      {"decode", conventions.max_model_len > 1},
      {"chunked prefill", conventions.max_step_tokens > 1},
      {"chunk crosses a page", conventions.max_step_tokens > 1},
      {"sequence fills its last page", true},
      {"shared prefix", true},
      {"several rows", true},
      {"more than 32 rows", conventions.max_step_tokens > 32},
      {"more than 1,024 tokens in a row",
       std::min(contract.most_step_tokens, conventions.max_step_tokens) > 1024},
      {"empty row", conventions.empty_rows},
      {"padding row with tokens",
       conventions.indirect_rows && conventions.padded_tokens && contract.reach != Reach::kHistory},
      {"padded tokens", conventions.padded_tokens},
      {"padded strides", conventions.padded_strides},
      {"stale cells", conventions.stale_cells},
      {"chunk starts inside an entry", contract.has_entries() && conventions.unaligned_chunks &&
                                           most(conventions.entry_tokens) > 1},
      {"window has moved", has_window},
      {"released block", has_window},
      {"drafts", contract.extra == Extra::kDrafts && most(conventions.draft_tokens) > 0},
      {"interleave longer than a page",
       contract.extra == Extra::kRanks && most(conventions.ranks) > 1 &&
           most(conventions.interleave_tokens) > std::ranges::min(conventions.page_tokens)},
      {"position past 2^16",
       conventions.max_model_len >= kPast16Bits && (contract.reach == Reach::kTable || has_window)},
      {"block id past 2^16", most_blocks_of_any_scene(contract, conventions) >= kPast16Bits},
      {"slot past 2^31", has_large_slots && !has_cache},
      {"cache past 2^32 bytes", has_large_cache}};
  search::Aims aims;
  for (const auto& [name, applies] : situations) {
    if (applies) aims.situations.emplace_back(name);
  }
  if (may_have_window && !has_window) aims.left_out.emplace_back("windows (see window_tokens)");
  if (has_cache && !has_large_cache)
    aims.left_out.emplace_back("caches past 2^32 bytes (see max_cache_bytes)");
  if (!has_cache && !has_large_slots && conventions.slot_dtype == Dtype::kInt64)
    aims.left_out.emplace_back("slots past 2^31 (see max_slots)");
  return aims;
}

bool checks_something(const Scene& scene, const Contract& contract,
                      const std::vector<Case>& cases) {
  const auto has_entry = [&](const Row& row) {
    const model::Footprint cells = contract.reach == Reach::kHistory
                                       ? model::reads(scene.policy(), row.queries())
                                       : model::writes(scene.policy(), row.queries());
    return !cells.recent.empty();
  };
  if (contract.kind == GroupKind::kPooled && std::ranges::none_of(scene.rows, has_entry))
    return false;
  const auto is_written = [](const Memory& memory) {
    return !memory.leeways.empty() || std::ranges::any_of(memory.segments, [](const Segment& one) {
      return one.after != one.before;
    });
  };
  return std::ranges::any_of(
      cases, [&](const Case& one) { return std::ranges::any_of(one.memories, is_written); });
}

}  // namespace kvproof::contracts
