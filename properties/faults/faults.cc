#include "properties/faults/faults.h"

#include <algorithm>

#include "impl/cache_manager_inl.h"
#include "impl/manager_subject.h"
#include "kernels/layouts.h"
#include "properties/faults/layouts.h"
#include "properties/faults/managers.h"
#include "properties/faults/rules.h"

namespace kvproof::properties {
namespace {

using kernels::TableLayout;

template <class Manager>
Implementation with_manager() {
  Implementation implementation = shipped_implementation();
  implementation.make_manager = [](const Config& config) -> std::unique_ptr<Subject> {
    return std::make_unique<Manager>(config);
  };
  return implementation;
}

template <class Rules>
Implementation with_rules() {
  return with_manager<impl::ManagerSubject<Rules>>();
}

template <GroupKind kKind, void (*kChange)(TableLayout&)>
Implementation with_tables() {
  Implementation implementation = shipped_implementation();
  implementation.table_layouts = [](const Config& config, int32_t rank) {
    std::vector<TableLayout> layouts = kernels::table_layouts(config, rank);
    for (int32_t group = 0; group < config.group_count(); ++group) {
      if (config.groups[group].kind == kKind) kChange(layouts[group]);
    }
    return layouts;
  };
  return implementation;
}

template <impl::Wait kSkipped>
Implementation without_wait() {
  Implementation implementation = shipped_implementation();
  implementation.wait = [](impl::Wait why, kernels::Device* stream, kernels::Event& event) {
    if (why != kSkipped) impl::always_wait(why, stream, event);
  };
  return implementation;
}

std::vector<Fault> founding_faults() {
  return {
      {"manager-block-table",
       "vllm-project/vllm#56380",
       "A pooled group's table holds block ids where the kernels expect pages.",
       {"INDEX-1"},
       with_tables<GroupKind::kPooled, skip_expansion>()},
      {"ring-through-paged-mapper",
       "vllm-project/vllm#56380",
       "A ring goes through the paged slot mapper, and so leaves its one-cell row.",
       {"SLOT-1"},
       with_tables<GroupKind::kRing, map_as_pages>()},
      {"ssm-release-check",
       "NVIDIA/TensorRT-LLM#18610",
       "Releasing a lock expects its own block in the cell, even under kBadBlockOrdinal.",
       {"INDEX-3"},
       with_rules<NoExemptionForBadOrdinal>()},
      {"eager-prune",
       "NVIDIA/TensorRT-LLM#17926",
       "Evicting one group's block prunes a node that still has another group's.",
       {"TREE-2", "MODEL-3"},
       with_rules<PruneOnOwnGroupAlone>()},
      {"no-reattach",
       "NVIDIA/TensorRT-LLM#17926",
       "A commit goes on under a node that has been pruned.",
       {"TREE-3", "OWN-3", "EVENT-1"},
       with_rules<CommitUnderOrphan>()},
      {"stop-without-cleanup",
       "review of NVIDIA/TensorRT-LLM#18610",
       "stop_committing keeps the stale blocks that were held for a later commit.",
       {"REQ-3"},
       with_rules<CleanUpOnFinalCommitAlone>()},
  };
}

// At least one for each feature. Where no real bug is known, one is made up.
std::vector<Fault> feature_faults() {
  return {
      {"no-draft-columns",
       "vllm-project/vllm-ascend#11466",
       "A state's table has no columns for the states after drafts.",
       {"INDEX-1"},
       with_tables<GroupKind::kSsm, leave_out_draft_columns>()},
      {"state-not-rolled-back",
       "vllm-project/vllm#55178",
       "Rejecting drafts takes back the token count, but not the SSM state.",
       {"DATA-3"},
       with_manager<KeepsStateOfLastDraft>()},
      {"no-copy-on-write",
       "Avarok-Cybersecurity/atlas#1193",
       "A request goes on in the partly matched block itself.",
       {"OWN-2"},
       with_manager<SharesOpenBlock>()},
      {"fork-without-ring",
       "kvproof's own",
       "A fork's ring is never seeded with its parent's open entry.",
       {"DATA-2"},
       with_manager<LeavesOutCopies<&Commands::copies, GroupKind::kRing>>()},
      {"short-item-digest",
       "LMCache/LMCache#3301",
       "An item is looked up by the last 16 bits of its digest.",
       {"MODEL-1"},
       with_manager<CutsDigests>()},
      {"offload-without-entries",
       "kvproof's own",
       "An offload moves a block's keys and values, but not its pooled entries.",
       {"DATA-2"},
       with_manager<LeavesOutCopies<&Commands::offloads, GroupKind::kPooled>>()},
      {"offload-before-write",
       "vllm-project/vllm#46278",
       "A transfer does not wait for the step that writes its block.",
       {"DATA-1", "DATA-2", "DATA-3"},
       without_wait<impl::Wait::kTransferAfterCompute>(),
       true},
      {"staging-buffer-reused",
       "NVIDIA/TensorRT-LLM#15546",
       "The host refills a buffer of table updates before the device has read it.",
       {"INDEX-1", "SLOT-1", "SLOT-2", "MEM-2"},
       without_wait<impl::Wait::kRefillAfterUse>(),
       true},
      {"abort-frees-in-flight",
       "kvproof's own",
       "A request gives up its blocks and its table row while its step is in flight.",
       {"STEP-2"},
       with_manager<FreesBlocksInFlight>()},
      {"leak-on-failed-allocation",
       "ovg-project/kvcached#364",
       "The blocks taken before an allocation fails are left without an owner.",
       {"OWN-3"},
       with_manager<LosesBlocksOnFailure>()},
      {"rank-by-kernel-block",
       "vllm-project/vllm#51031",
       "Tokens are dealt to ranks by the page, though the interleave is longer.",
       {"SLOT-1", "SLOT-2"},
       with_tables<GroupKind::kFull, deal_tokens_by_page>()},
      {"silent-offload",
       "kvproof's own",
       "No event says that an offloaded block is now on the host.",
       {"EVENT-1"},
       with_manager<IsSilentOnOffload>()},
  };
}

}  // namespace

std::span<const Fault> faults() {
  static const std::vector<Fault> all = [] {
    std::vector<Fault> list = founding_faults();
    std::ranges::move(feature_faults(), std::back_inserter(list));
    return list;
  }();
  return all;
}

const Fault* find_fault(std::string_view name) {
  const auto found = std::ranges::find(faults(), name, &Fault::name);
  return found == faults().end() ? nullptr : &*found;
}

}  // namespace kvproof::properties
