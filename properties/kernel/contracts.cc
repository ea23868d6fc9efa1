#include "properties/kernel/contracts.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <stdexcept>

#include "base/words.h"
#include "properties/kernel/stage.h"

namespace kvproof::contracts {
namespace {

using enum GroupKind;
using enum Reach;

constexpr Contract kContracts[] = {
    {"table_update", "a block's cells name its pages in order, and a cleared block's are null",
     kFull, kTable, 4096, nullptr, table_update},
    {"slot_mapping", "a token's slot is its place in its page, and padding gets pad_slot", kFull,
     kTable, 4096, nullptr, slot_mapping},
    {"pooled_slot_mapping", "a token that closes an entry gets its slot, and others pad_slot",
     kPooled, kTable, 4096, nullptr, slot_mapping},
    {"ring_slot_mapping", "a token's slot is row position % ring_tokens of its request's one block",
     kRing, kTable, 4096, nullptr, slot_mapping},
    {"kv_write", "each token's key and value are stored in its slot", kFull, kStep, 80,
     kv_block_bytes, kv_write},
    {"kv_write_fp8", "each key and value is divided by its scale and stored in its slot as FP8",
     kFull, kStep, 80, fp8_block_bytes, kv_write_fp8},
    {"kv_gather", "the keys and values of each request come out in order", kFull, kHistory, 80,
     kv_block_bytes, kv_gather},
    {"mla_write", "each token's latent and rotary part are stored side by side in its slot", kFull,
     kStep, 80, mla_block_bytes, mla_write},
    {"mla_gather", "the cached rows of each request come out in order", kFull, kHistory, 80,
     mla_block_bytes, mla_gather},
    {"pooled_write", "each entry that the step closes is made of its own tokens, and stored",
     kPooled, kStep, 80, entry_or_ring_block_bytes, pooled_write},
    {"ring_write", "a ring takes the last ring_tokens tokens of its row", kRing, kStep, 80,
     ring_block_bytes, ring_write},
    {"pooled_gather", "the complete entries of each request come out in order", kPooled, kHistory,
     80, entry_block_bytes, pooled_gather},
    {"topk_expand", "a query lists the tokens of its picks, then those of its open entry, then -1",
     kPooled, kTable, 40, nullptr, topk_expand},
    {"topk_to_slots", "each listed token becomes its slot, and -1 becomes pad_slot", kFull, kTable,
     40, nullptr, topk_to_slots},
    {"topk_to_packed_slots", "the slots of the listed tokens come first, in any order, and counted",
     kFull, kTable, 40, nullptr, topk_to_packed_slots},
    {"block_copy", "each destination becomes a copy of its source", kSsm, kStep, 4096,
     state_block_bytes, block_copy},
    {"block_transfer", "each destination becomes a copy of its source in another cache", kSsm,
     kStep, 4096, state_block_bytes, block_transfer},
    {"draft_slot_mapping", "the state after the ith draft goes to cell i, and any other to cell 0",
     kSsm, kTable, 4096, nullptr, draft_slot_mapping, nullptr, Extra::kDrafts},
    {"cp_slot_mapping",
     "a token has a slot on the rank that it is dealt to, and pad_slot on others", kFull, kTable,
     1024, nullptr, slot_mapping, nullptr, Extra::kRanks},
    {"cp_topk_to_slots", "a listed token has a slot on its own rank, and pad_slot on others", kFull,
     kTable, 40, nullptr, topk_to_slots, nullptr, Extra::kRanks},
    {"paged_attention", "a query attends to its own request's tokens up to itself, in its window",
     kWindow, kHistory, 80, kv_block_bytes, paged_attention, paged_attention_beside_other_data},
};

}  // namespace

std::span<const Contract> contracts() { return kContracts; }

const Contract& find_contract(std::string_view name) {
  const auto* found = std::ranges::find(kContracts, name, &Contract::name);
  if (found != std::end(kContracts)) return *found;
  std::string text =
      absl::StrCat(properties::quoted(std::string(name)), " is no kernel; those are");
  for (const Contract& contract : kContracts) {
    absl::StrAppend(&text, &contract == kContracts ? " " : ", ", contract.name);
  }
  throw std::invalid_argument(text);
}

std::vector<Case> cases_of(const Scene& scene, const Contract& contract,
                           const Conventions& conventions, bool poisoned_zones) {
  std::vector<Case> cases;
  for (const auto build : {contract.build, contract.build_twin}) {
    for (int32_t rank = 0; build != nullptr && rank < scene.ranks; ++rank) {
      Stage stage(scene, contract, conventions, rank, poisoned_zones);
      build(stage);
      cases.push_back(stage.finish());
    }
  }
  if (contract.build_twin != nullptr) cases.back().rule = "KERNEL-5";
  return cases;
}

}  // namespace kvproof::contracts
