#include "properties/kernel/situations.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <utility>

#include "properties/kernel/declared_arrays.h"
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

// What engines do, but this one has not said that it does.
std::vector<std::string> undeclared(const Contract& contract, const Conventions& given) {
  const bool has_slots = contract.has_heads() || contract.block_bytes == mla_block_bytes ||
                         contract.block_bytes == fused_block_bytes;
  const bool writes = has_slots && contract.reach == Reach::kStep;
  const bool is_fp8 = contract.build == kv_write_fp8;
  const auto is_power = [](int32_t size) { return std::has_single_bit<uint32_t>(size); };
  const std::pair<const char*, bool> all[] = {
      {"page_tokens that are no power of two",
       contract.kind != GroupKind::kSsm && contract.kind != GroupKind::kRing &&
           std::ranges::all_of(given.page_tokens, is_power)},
      {"value_head_sizes", contract.has_heads() && given.value_head_sizes == std::vector{0}},
      {"packed_kv", contract.has_heads() && !given.packed_kv},
      {"inner_strides", (has_slots || contract.is_blind()) && !given.inner_strides},
      {"flat_slots", has_slots && !given.flat_slots},
      {"padded_keys", writes && !given.padded_keys},
      {"keeps_slot_zero", (writes || contract.is_blind()) && !given.keeps_slot_zero},
      {"fp8_overflow", is_fp8 && !given.fp8_overflow},
      {"e5m2", is_fp8 && !given.fp8_e5m2},
      {"outputs", contract.is_blind() && declared_arrays(contract.kind, given).outputs.empty()}};
  std::vector<std::string> names;
  for (const auto& [name, applies] : all) {
    if (applies) names.emplace_back(name);
  }
  return names;
}

void add_gaps(search::Aims& aims, const Contract& contract, const Conventions& conventions) {
  if (const std::vector<std::string> names = undeclared(contract, conventions); !names.empty())
    aims.left_out.push_back("conventions that are not declared: " + absl::StrJoin(names, ", "));
  if (contract.block_bytes != fused_block_bytes) return;
  for (const DeclaredArray& pool : declared_arrays(contract.kind, conventions).pools) {
    if (!pool.token_axis)
      aims.left_out.push_back("places within a page of " + pool.name + ", which has no token axis");
  }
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
  const bool has_chunks = !conventions.decode_only;
  const std::pair<const char*, bool> situations[] = {
      {"decode", conventions.max_model_len > 1},
      {"chunked prefill", has_chunks && conventions.max_step_tokens > 1},
      {"chunk crosses a page", has_chunks && conventions.max_step_tokens > 1},
      {"sequence fills its last page", true},
      {"shared prefix", true},
      {"several rows", true},
      {"more than 32 rows", conventions.max_step_tokens > 32},
      {"more than 128 rows", conventions.max_step_tokens > 128},
      {"more than 1,024 tokens in a row",
       has_chunks && std::min(contract.most_step_tokens, conventions.max_step_tokens) > 1024},
      {"empty row", has_chunks && conventions.empty_rows},
      {"padding row with tokens",
       conventions.padded_tokens &&
           (!has_chunks || (conventions.indirect_rows && contract.reach != Reach::kHistory))},
      {"padded tokens", has_chunks && conventions.padded_tokens},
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
  if (may_have_window && !has_window)
    aims.needs.push_back({"window has moved", "windows (see window_tokens)"});
  add_gaps(aims, contract, conventions);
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
