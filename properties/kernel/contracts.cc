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
     kSsm, kTable, 4096, nullptr, draft_slot_mapping, false, Extra::kDrafts},
    {"cp_slot_mapping",
     "a token has a slot on the rank that it is dealt to, and pad_slot on others", kFull, kTable,
     1024, nullptr, slot_mapping, false, Extra::kRanks},
    {"cp_topk_to_slots", "a listed token has a slot on its own rank, and pad_slot on others", kFull,
     kTable, 40, nullptr, topk_to_slots, false, Extra::kRanks},
    {"paged_attention", "a query attends to its own request's tokens up to itself, in its window",
     kWindow, kHistory, 80, kv_block_bytes, paged_attention, true},
    {"decode_attention", "each row's one query attends to that request's tokens, in its window",
     kWindow, kHistory, 80, kv_block_bytes, paged_attention, true, Extra::kDecodes},
    {"mla_attention", "a query attends to its own request's rows, whose latents are the values",
     kWindow, kHistory, 80, mla_block_bytes, mla_attention, true},
    {"sparse_attention", "a query attends to the tokens that it lists, and to no others", kFull,
     kHistory, 40, kv_block_bytes, sparse_attention, true},
    {"sparse_mla_attention", "a query attends to the rows that it lists, and to no others", kFull,
     kHistory, 40, mla_block_bytes, sparse_mla_attention, true},
    {"cp_attention",
     "a query attends to this rank's tokens up to itself, and gives its log-sum-exp", kFull,
     kHistory, 24, kv_block_bytes, paged_attention, true, Extra::kRanks},
    {"attention_metadata", "the lengths and lists say which pages and slots each row reads",
     kWindow, kHistory, 256, nullptr, attention_metadata},
    {"pooled_attention_metadata", "the lengths and lists count complete entries, not tokens",
     kPooled, kHistory, 256, nullptr, attention_metadata},
    {"cp_attention_metadata", "the lengths and lists count only the tokens of this rank", kFull,
     kHistory, 256, nullptr, attention_metadata, false, Extra::kRanks},
    {"slot_allocation", "each row fills its last page, and then takes the next free pages", kFull,
     kTable, 4096, nullptr, slot_allocation},
    {"state_update", "a row changes only its own state, from that state and its own tokens", kSsm,
     kStep, 600, declared_state_bytes, nullptr},
    {"fused_write", "a token changes only its own slot, from its own request's data", kFull, kStep,
     80, fused_block_bytes, nullptr},
};

Case built(const Scene& scene, const Contract& contract, const Conventions& conventions,
           int32_t rank, bool poisoned_zones, bool is_twin) {
  Stage stage(scene, contract, conventions, rank, poisoned_zones);
  stage.is_twin = is_twin;
  contract.build(stage);
  Case one = stage.finish();
  if (is_twin) one.rule = "KERNEL-5";
  return one;
}

}  // namespace

bool Contract::has_heads() const {
  return block_bytes == kv_block_bytes || block_bytes == fp8_block_bytes;
}

bool Contract::is_of_first_release() const { return this <= &find_contract("paged_attention"); }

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
  if (contract.is_blind()) return blind_cases(scene, contract, conventions, poisoned_zones, false);
  std::vector<Case> cases;
  for (const bool is_twin : {false, true}) {
    for (int32_t rank = 0; rank < scene.ranks && (contract.has_twin || !is_twin); ++rank)
      cases.push_back(built(scene, contract, conventions, rank, poisoned_zones, is_twin));
  }
  return cases;
}

Case first_case_of(const Scene& scene, const Contract& contract, const Conventions& conventions,
                   bool poisoned_zones) {
  if (!contract.is_blind()) return built(scene, contract, conventions, 0, poisoned_zones, false);
  return std::move(blind_cases(scene, contract, conventions, poisoned_zones, true).front());
}

}  // namespace kvproof::contracts
