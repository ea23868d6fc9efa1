#include "properties/kernel/further_calls.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/mix.h"

namespace kvproof::contracts {

int64_t pool_elements(const Case& call) {
  int64_t least = 0;
  for (const View& view : call.views) {
    const int64_t elements = view.is_pool ? view.shape[0] * view.strides[0] : 0;
    if (elements > 0 && (least == 0 || elements < least)) least = elements;
  }
  return least;
}

std::vector<Case> enlarged_calls(const KernelSubject& subject, Scene scene, const Case& first,
                                 bool only_first) {
  const Contract& contract = find_contract(subject.contract);
  const int64_t block_elements = pool_elements(first) / scene.num_blocks();
  if (block_elements == 0) return {};
  Conventions conventions = subject.conventions;
  conventions.max_cache_bytes = kMostCacheBytes;
  const int64_t room = most_blocks(scene, contract, conventions) - scene.num_blocks();
  const int64_t block = std::min(kLargePoolElements / block_elements + 1, scene.first_block + room);
  if (block <= scene.first_block) return {};
  scene.first_block = static_cast<int32_t>(block);
  std::vector<Case> enlarged;
  if (only_first || contract.is_blind()) {
    enlarged.push_back(first_case_of(scene, contract, conventions, subject.poisoned_zones));
  } else {
    enlarged = cases_of(scene, contract, conventions, subject.poisoned_zones);
  }
  for (Case& call : enlarged) {
    call.is_enlarged = true;
    call.variation = "the same step passes in a small pool, so look for a product of 32 bits";
  }
  return enlarged;
}

Scene with_a_window(Scene scene) {
  constexpr std::array kWindows = {2, 3, 5, 8, 16, 21, 64, 100};
  const uint64_t bits = properties::mix(scene.seed, 1);
  scene.window_tokens = kWindows[bits % kWindows.size()];
  for (Row& row : scene.rows) {
    if (row.is_padding || bits / kWindows.size() % 2 == 0) continue;
    std::fill_n(row.blocks.begin(), scene.window_start(row.first_position) / scene.block_tokens(),
                kNoBlock);
  }
  return scene;
}

Case guarded_call(const KernelSubject& subject, const Scene& scene) {
  // An array that ends at a page then still starts where a vector load may.
  constexpr int64_t kAlignment = 16;
  Case call = first_case_of(scene, find_contract(subject.contract), subject.conventions, false);
  for (Memory& memory : call.memories)
    memory.bytes = (memory.bytes + kAlignment - 1) / kAlignment * kAlignment;
  return call;
}

search::Failure stray_access(const Case& call, Byte byte) {
  const View& view = *std::ranges::find(call.views, byte.memory, &View::memory);
  const int64_t size = size_of(view.dtype);
  const int64_t element = (byte.offset < 0 ? byte.offset - size + 1 : byte.offset) / size;
  return {.rule = kTakesEveryInput,
          .detail = absl::StrCat("it reaches ", byte.offset < 0 ? "before " : "past the end of ",
                                 view.name, ", at element ", element,
                                 " from its start\nthe output is right, but the access faults "
                                 "where the array lies at the edge of its memory"),
          .place = view.name,
          .trouble = kStrayAccess};
}

Case numbered_call(const KernelSubject& subject, const Scene& scene, int64_t number) {
  const Contract& contract = find_contract(subject.contract);
  std::vector<Case> calls = cases_of(scene, contract, subject.conventions, subject.poisoned_zones);
  const auto [round, place] = std::div(std::max<int64_t>(number, 1) - 1, std::ssize(calls));
  if (round == 1) {
    std::vector<Case> enlarged = enlarged_calls(subject, scene, calls.front(), false);
    if (!enlarged.empty()) calls = std::move(enlarged);
  } else if (round == 2) {
    calls = cases_of(with_a_window(scene), contract, subject.conventions, subject.poisoned_zones);
  } else if (round > 2) {
    return guarded_call(subject, scene);
  }
  return std::move(calls[std::min(place, std::ssize(calls) - 1)]);
}

}  // namespace kvproof::contracts
