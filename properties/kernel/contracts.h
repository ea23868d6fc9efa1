// The kernels that can be checked. docs/kernel-contracts.md lists the arguments of each.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "properties/kernel/case.h"
#include "properties/kernel/scene.h"

namespace kvproof::contracts {

class Stage;

// What a kernel touches of a request, and so how long a request a case can afford.
enum class Reach : uint8_t {
  kTable,    // Only addresses.
  kStep,     // The data of this step's tokens.
  kHistory,  // The data of all its tokens.
};

enum class Extra : uint8_t {
  kNone,
  kDrafts,   // Rows end in drafts.
  kRanks,    // A scene makes a case for each rank.
  kDecodes,  // `decode_only` is implied.
};

struct Contract {
  const char* name;
  const char* statement;
  GroupKind kind;  // Of the group that it serves. kWindow if there may be a window.
  Reach reach;
  int32_t most_step_tokens;
  // Of its largest cache. Null without one.
  int64_t (*block_bytes)(const Scene&, const Conventions&);
  void (*build)(Stage&);  // Null where there is no oracle.
  bool has_twin = false;  // It is built again, with other data in the memory that no row owns.
  Extra extra = Extra::kNone;

  bool is_blind() const { return build == nullptr; }
  bool has_heads() const;  // Whether it has a cache of keys and one of values.
  bool is_of_first_release() const;
  bool has_entries() const { return kind == GroupKind::kPooled || kind == GroupKind::kRing; }
};

std::span<const Contract> contracts();
// Throws std::invalid_argument.
const Contract& find_contract(std::string_view name);

// The scene must be legal.
std::vector<Case> cases_of(const Scene& scene, const Contract& contract,
                           const Conventions& conventions, bool poisoned_zones);
// The first of those.
Case first_case_of(const Scene& scene, const Contract& contract, const Conventions& conventions,
                   bool poisoned_zones);

// blind_contracts.cc
int64_t declared_state_bytes(const Scene& scene, const Conventions& conventions);
int64_t fused_block_bytes(const Scene& scene, const Conventions& conventions);
std::vector<Case> blind_cases(const Scene& scene, const Contract& contract,
                              const Conventions& conventions, bool poisoned_zones, bool only_first);

// metadata_contracts.cc
void attention_metadata(Stage& stage);
void slot_allocation(Stage& stage);
// The lists of `attention_metadata`, as inputs.
void add_kv_lists(Stage& stage);

// address_contracts.cc
void table_update(Stage& stage);
void slot_mapping(Stage& stage);
void draft_slot_mapping(Stage& stage);
void topk_expand(Stage& stage);
void topk_to_slots(Stage& stage);
void topk_to_packed_slots(Stage& stage);

// kv_contracts.cc
int64_t kv_block_bytes(const Scene& scene, const Conventions& conventions);
int64_t fp8_block_bytes(const Scene& scene, const Conventions& conventions);
int64_t mla_block_bytes(const Scene& scene, const Conventions& conventions);
int64_t state_block_bytes(const Scene& scene, const Conventions& conventions);
void kv_write(Stage& stage);
void kv_write_fp8(Stage& stage);
void kv_gather(Stage& stage);
void mla_write(Stage& stage);
void mla_gather(Stage& stage);
void block_copy(Stage& stage);
void block_transfer(Stage& stage);

// entry_contracts.cc
int64_t entry_block_bytes(const Scene& scene, const Conventions& conventions);
int64_t ring_block_bytes(const Scene& scene, const Conventions& conventions);
int64_t entry_or_ring_block_bytes(const Scene& scene, const Conventions& conventions);
void pooled_write(Stage& stage);
void ring_write(Stage& stage);
void pooled_gather(Stage& stage);

// attention_contract.cc
void paged_attention(Stage& stage);
void mla_attention(Stage& stage);
void sparse_attention(Stage& stage);
void sparse_mla_attention(Stage& stage);

}  // namespace kvproof::contracts
