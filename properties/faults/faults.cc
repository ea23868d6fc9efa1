#include "properties/faults/faults.h"

#include <algorithm>

#include "impl/cache_manager_inl.h"
#include "impl/manager_subject.h"
#include "kernels/layouts.h"
#include "properties/faults/layouts.h"
#include "properties/faults/rules.h"

namespace kvproof::properties {
namespace {

using kernels::TableLayout;

template <class Rules>
Implementation with_rules() {
  Implementation implementation = shipped_implementation();
  implementation.make_manager = [](const Config& config) -> std::unique_ptr<Subject> {
    return std::make_unique<impl::ManagerSubject<Rules>>(config);
  };
  return implementation;
}

template <GroupKind kKind, void (*kChange)(TableLayout&)>
Implementation with_tables() {
  Implementation implementation = shipped_implementation();
  implementation.table_layouts = [](const Config& config) {
    std::vector<TableLayout> layouts = kernels::table_layouts(config);
    for (int32_t group = 0; group < config.group_count(); ++group) {
      if (config.groups[group].kind == kKind) kChange(layouts[group]);
    }
    return layouts;
  };
  return implementation;
}

}  // namespace

std::span<const Fault> faults() {
  static const std::vector<Fault> all = {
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
       {"TREE-3", "OWN-3"},
       with_rules<CommitUnderOrphan>()},
      {"stop-without-cleanup",
       "review of NVIDIA/TensorRT-LLM#18610",
       "stop_committing keeps the stale blocks that were held for a later commit.",
       {"REQ-3"},
       with_rules<CleanUpOnFinalCommitAlone>()},
  };
  return all;
}

const Fault* find_fault(std::string_view name) {
  const auto found = std::ranges::find(faults(), name, &Fault::name);
  return found == faults().end() ? nullptr : &*found;
}

}  // namespace kvproof::properties
