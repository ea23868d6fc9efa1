#include "properties/faults/faults.h"

#include <algorithm>

#include "impl/manager_subject.h"
#include "kernels/layouts.h"
#include "properties/faults/commands.h"
#include "properties/faults/launches.h"
#include "properties/faults/layouts.h"
#include "properties/faults/lookups.h"
#include "properties/faults/ownership.h"
#include "properties/faults/rules.h"
#include "properties/faults/states.h"

namespace kvproof::properties {
namespace {

using kernels::TableLayout;
using enum Likeness;

constexpr const char* kOwn = "kvproof's own";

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

template <class Launches>
Implementation with_launches() {
  Implementation implementation = shipped_implementation();
  implementation.launcher = std::make_shared<Launches>();
  return implementation;
}

Fault race(Fault fault) {
  fault.is_race = true;
  return fault;
}

Fault on_cpu(Fault fault) {
  fault.needs_cpu = true;
  return fault;
}

std::vector<Fault> founding_faults() {
  return {
      {{"manager-block-table",
        "vllm-project/vllm#56380",
        kSame,
        "A pooled group's table holds block ids where the kernels expect pages.",
        {"INDEX-1"}},
       with_tables<GroupKind::kPooled, skip_expansion>()},
      {{"ring-through-paged-mapper",
        "vllm-project/vllm#56380",
        kSame,
        "A ring goes through the paged slot mapper, and so leaves its one-cell row.",
        {"SLOT-1"}},
       with_tables<GroupKind::kRing, map_as_pages>()},
      {{"ssm-release-check",
        "NVIDIA/TensorRT-LLM#18610",
        kSame,
        "Releasing a lock expects its own block in the cell, even under kBadBlockOrdinal.",
        {"INDEX-3"}},
       with_rules<NoExemptionForBadOrdinal>()},
      {{"eager-prune",
        "NVIDIA/TensorRT-LLM#17926",
        kSame,
        "Evicting one group's block prunes a node that still has another group's.",
        {"TREE-2", "MODEL-3"}},
       with_rules<PruneOnOwnGroupAlone>()},
      {{"no-reattach",
        "NVIDIA/TensorRT-LLM#17926",
        kSame,
        "A commit goes on under a node that has been pruned.",
        {"TREE-3", "OWN-3", "EVENT-1"}},
       with_rules<CommitUnderOrphan>()},
      {{"stop-without-cleanup",
        "review of NVIDIA/TensorRT-LLM#18610",
        kSame,
        "stop_committing keeps the stale blocks that were held for a later commit.",
        {"REQ-3"}},
       with_rules<CleanUpOnFinalCommitAlone>()},
  };
}

std::vector<Fault> address_faults() {
  return {
      {{"no-draft-columns",
        "vllm-project/vllm-ascend#11466",
        kSame,
        "A state's table has no columns for the states after drafts.",
        {"INDEX-1"}},
       with_tables<GroupKind::kSsm, leave_out_draft_columns>()},
      {{"rank-by-kernel-block",
        "vllm-project/vllm#51031",
        kSame,
        "Tokens are dealt to ranks by the page, though the interleave is longer.",
        {"SLOT-1", "SLOT-2"}},
       with_tables<GroupKind::kFull, deal_tokens_by_page>()},
      on_cpu(
          {{"lookup-past-last-token",
            "vllm-project/flash-attention#42",
            kSame,
            "A gather looks up a page for every row of its last tile, and so reads past the table.",
            {"MEM-1"}},
           with_launches<LooksUpWholeTiles>()}),
      on_cpu({{"offset-in-32-bits",
               "vllm-project/vllm#47671",
               kSame,
               "A write multiplies page and stride in 32 bits.",
               {"MEM-1"}},
              with_launches<WritesAt32BitOffsets>()}),
      {{"dummy-step-slot-zero",
        "vllm-project/vllm#39444",
        kSame,
        "A step of nothing but padding has slots of 0, and writes there.",
        {"MEM-2", "MEM-3", "SLOT-1"}},
       with_launches<WritesDummyStepToSlotZero>()},
      {{"top-k-slot-zero",
        "vllm-project/vllm#45324",
        kSame,
        "Top-k turns an absent token into slot 0.",
        {"TOPK-1"}},
       with_launches<ListsSlotZeroForNone>()},
      {{"long-gather-ignores-start",
        "ROCm/aiter#2901",
        kAnalogue,
        "Above 4,096 tokens, a gather ignores where each row starts.",
        {"SLOT-1", "DATA-1"}},
       with_launches<IgnoresStartOfLongRows>()},
      {{"entries-copied-by-slot",
        "sgl-project/sglang#31218",
        kAnalogue,
        "A copy indexes pooled entries by slot, though each row of their buffer is a block.",
        {"SLOT-1", "MEM-2", "MEM-3", "DATA-2"}},
       with_manager<CopiesEntriesBySlot>()},
      {{"row-not-cleared",
        "vllm-project/vllm#37728",
        kSame,
        "The table row of a finished request still names its blocks.",
        {"INDEX-1"}},
       with_manager<LeavesRowUncleared>()},
      {{"row-given-up-early",
        "NVIDIA/TensorRT-LLM#14423",
        kSame,
        "A request that lives on gives up its table row, and still writes to it.",
        {"REQ-1"}},
       with_manager<WritesToRowItGaveUp>()},
  };
}

std::vector<Fault> ring_and_state_faults() {
  return {
      {{"packed-ring-stride",
        "vllm-project/vllm#57477",
        kSame,
        "A prefill takes ring blocks to be tightly packed, though their stride is padded.",
        {"MEM-2", "MEM-3", "DATA-1", "DATA-2", "DATA-3"}},
       with_launches<SeedsPackedRing>()},
      {{"ring-margin-of-four",
        "sgl-project/sglang#34189",
        kSame,
        "A ring is planned as if all drafts were accepted, with at most four tokens to spare.",
        {"DATA-2"}},
       with_launches<KeepsFourTrailingTokens>()},
      on_cpu({{"ring-of-one-entry",
               "local-inference-lab/vllm#622",
               kSame,
               "A ring is as long as an entry, so rejected drafts replace the open entry's tokens.",
               {"DATA-2"}},
              with_launches<HasRingOfOneEntry>()}),
      {{"state-not-rolled-back",
        "vllm-project/vllm#55178",
        kSame,
        "Rejecting drafts takes back the token count, but not the SSM state.",
        {"DATA-3"}},
       with_manager<KeepsStateOfLastDraft>()},
      {{"snapshot-of-other-length",
        "vllm-project/vllm#51113",
        kSame,
        "A state is published at a block boundary, though its chunk ended inside a block.",
        {"MODEL-3"}},
       with_manager<FilesStateAtLastBoundary>()},
  };
}

std::vector<Fault> ownership_faults() {
  return {
      {{"no-copy-on-write",
        "Avarok-Cybersecurity/atlas#1193",
        kSame,
        "A request goes on in the partly matched block itself.",
        {"OWN-2"}},
       with_manager<SharesOpenBlock>()},
      {{"leak-on-failed-allocation",
        "ovg-project/kvcached#364",
        kSame,
        "The blocks taken before an allocation fails are left without an owner.",
        {"OWN-3"}},
       with_manager<LosesBlocksOnFailure>()},
      {{"window-freed-ahead",
        "vllm-project/vllm#47728",
        kSame,
        "Window blocks are freed by a token count that includes unsettled steps and drafts.",
        {"REQ-2"}},
       with_manager<FreesBehindScheduledTokens>()},
      {{"pinned-block-stays-queued",
        "NVIDIA/TensorRT-LLM#12667",
        kSame,
        "A commit that finds its block cached pins it, and leaves it in the eviction queue.",
        {"OWN-3"}},
       with_manager<PinsWithoutDequeuing>()},
      {{"allocate-before-pinning",
        "vllm-project/vllm#33775",
        kSame,
        "One group allocates before a later one has pinned its blocks, and takes one of those.",
        {"TIER-1"}},
       with_manager<PinsGroupByGroup>()},
      {{"pruned-snapshot-queued",
        "lightseekorg/tokenspeed#357",
        kSame,
        "A node is pruned with its attention blocks, but its snapshot stays a candidate for "
        "eviction.",
        {"OWN-3"}},
       with_manager<KeepsPrunedSnapshotQueued>()},
  };
}

std::vector<Fault> lookup_faults() {
  return {
      {{"short-item-digest",
        "LMCache/LMCache#3301",
        kSame,
        "An item is looked up by the last 16 bits of its digest.",
        {"MODEL-1"}},
       with_manager<CutsDigests>()},
      {{"salt-for-adapter",
        "vllm-project/vllm#44701",
        kSame,
        "Salt and adapter enter the key untagged, so one can stand for the other.",
        {"MODEL-1"}},
       with_manager<MixesSaltAndAdapter>()},
      {{"longest-hit-of-any-group",
        "vllm-project/vllm#46453",
        kSame,
        "The hit is the longest that any one group can serve.",
        {"MODEL-1"}},
       with_manager<TakesLongestHitOfAnyGroup>()},
  };
}

std::vector<Fault> race_faults() {
  return {
      race({{"offload-before-write",
             "vllm-project/vllm#46278",
             kSame,
             "A transfer does not wait for the step that writes its block.",
             {"DATA-1", "DATA-2", "DATA-3"}},
            without_wait<impl::Wait::kTransferAfterCompute>()}),
      race({{"staging-buffer-reused",
             "NVIDIA/TensorRT-LLM#15546",
             kSame,
             "The host refills a buffer of table updates before the device has read it.",
             {"INDEX-1", "SLOT-1", "SLOT-2", "MEM-2"}},
            without_wait<impl::Wait::kRefillAfterUse>()}),
  };
}

// So that each feature and each kind of group has at least one fault.
std::vector<Fault> made_up_faults() {
  return {
      {{"fork-without-ring",
        kOwn,
        kMadeUp,
        "A fork's ring is never seeded with its parent's open entry.",
        {"DATA-2"}},
       with_manager<LeavesOutCopies<&Commands::copies, GroupKind::kRing>>()},
      {{"offload-without-entries",
        kOwn,
        kMadeUp,
        "An offload moves a block's keys and values, but not its pooled entries.",
        {"DATA-2"}},
       with_manager<LeavesOutCopies<&Commands::offloads, GroupKind::kPooled>>()},
      {{"abort-frees-in-flight",
        kOwn,
        kMadeUp,
        "A request gives up its blocks and its table row while its step is in flight.",
        {"STEP-2"}},
       with_manager<FreesBlocksInFlight>()},
      {{"silent-offload",
        kOwn,
        kMadeUp,
        "No event says that an offloaded block is now on the host.",
        {"EVENT-1"}},
       with_manager<IsSilentOnOffload>()},
      {{"chunk-as-window",
        kOwn,
        kMadeUp,
        "A chunked group keeps and needs the blocks of a sliding window of the chunk's size.",
        {"REQ-3", "MODEL-1"}},
       with_manager<TakesChunksForWindows>()},
      {{"compressed-slots-by-token",
        kOwn,
        kMadeUp,
        "A compressed group's slots count tokens, though its pages have a row for each entry.",
        {"SLOT-1", "SLOT-2"}},
       with_tables<GroupKind::kCompressed, count_slots_by_token>()},
      {{"scales-not-in-stride",
        kOwn,
        kMadeUp,
        "A gather steps from one value to the next as if no scales lay between them.",
        {"DATA-1"}},
       with_launches<GathersWithoutScaleStride>()},
  };
}

}  // namespace

const char* name_of(Likeness likeness) {
  constexpr const char* kNames[] = {"same mistake", "analogue", "made up"};
  return kNames[static_cast<int>(likeness)];
}

std::span<const Fault> faults() {
  static const std::vector<Fault> all = [] {
    std::vector<Fault> list;
    for (const auto part : {founding_faults, address_faults, ring_and_state_faults,
                            ownership_faults, lookup_faults, race_faults, made_up_faults}) {
      std::ranges::move(part(), std::back_inserter(list));
    }
    return list;
  }();
  return all;
}

const Fault* find_fault(std::string_view name) {
  const auto found = std::ranges::find(faults(), name, &Fault::name);
  return found == faults().end() ? nullptr : &*found;
}

}  // namespace kvproof::properties
