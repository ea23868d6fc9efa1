#include "properties/kernel/situations.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "properties/kernel/scene_source.h"

namespace kvproof::contracts {

namespace {

// Every way to choose the sizes that must go together. The others are the smallest.
std::vector<Scene> size_combinations(const Contract& contract, const Conventions& conventions) {
  std::vector<Scene> scenes = {{}, {.pages_per_block = 2}};
  if (contract.reach == Reach::kTable) scenes.push_back({.pages_per_block = 5});
  for (const Choice& choice : choices()) {
    if (!uses(contract, choice)) continue;
    std::set<int32_t> sizes((conventions.*choice.list).begin(), (conventions.*choice.list).end());
    const std::array linked = {&Scene::page_tokens, &Scene::entry_tokens, &Scene::ring_tokens,
                               &Scene::interleave_tokens};
    if (std::ranges::count(linked, choice.size) == 0) sizes = {*sizes.begin()};
    for (Scene scene : std::exchange(scenes, {})) {
      for (const int32_t size : sizes) {
        scene.*choice.size = size;
        scenes.push_back(scene);
      }
    }
  }
  std::erase_if(scenes, [&](const Scene& one) { return !has_room(one, contract, conventions); });
  return scenes;
}

// Those that the caller chose, and that no case can have.
std::vector<std::string> unfit_sizes(const std::vector<Scene>& combinations,
                                     const Contract& contract, const Conventions& conventions) {
  const Conventions usual;
  std::vector<std::string> unfit;
  for (const Choice& choice : choices()) {
    if (!uses(contract, choice) || conventions.*choice.list == usual.*choice.list) continue;
    for (const int32_t size : conventions.*choice.list) {
      const auto fits = [&](Scene scene) {
        scene.*choice.size = size;
        return has_room(scene, contract, conventions);
      };
      if (std::ranges::none_of(combinations, fits))
        unfit.push_back(absl::StrCat(choice.name, " of ", size, ", which fits no case"));
    }
  }
  return unfit;
}

}  // namespace

search::Aims aims_of(const Contract& contract, const Conventions& conventions) {
  constexpr int64_t kPast16Bits = (int64_t{1} << 16) + 1;
  const auto most = [](const std::vector<int32_t>& sizes) { return std::ranges::max(sizes); };
  const std::vector<Scene> combinations = size_combinations(contract, conventions);
  const auto has_many_blocks = [&](const Scene& scene) {
    return most_blocks(scene, contract, conventions) >= kPast16Bits;
  };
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
      {"block id past 2^16", std::ranges::any_of(combinations, has_many_blocks)},
      {"slot past 2^31", has_large_slots && !has_cache},
      {"cache past 2^32 bytes", has_large_cache}};
  search::Aims aims{.left_out = unfit_sizes(combinations, contract, conventions)};
  for (const auto& [name, applies] : situations) {
    if (applies) aims.situations.emplace_back(name);
  }
  if (has_window) aims.needs.push_back({"window has moved", "windows that move"});
  if (has_cache) {
    aims.needs.push_back(
        {"cache past 2^32 bytes",
         absl::StrCat("caches past 2^32 bytes", has_large_cache ? "" : " (see max_cache_bytes)")});
  }
  if (has_large_slots && !has_cache) aims.needs.push_back({"slot past 2^31", "slots past 2^31"});
  if (may_have_window && !has_window) aims.left_out.emplace_back("windows (see window_tokens)");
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
