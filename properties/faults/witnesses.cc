#include "properties/faults/witnesses.h"

#include <algorithm>
#include <map>

#include "kernels/layouts.h"
#include "properties/cache/domain.h"
#include "properties/faults/faults.h"
#include "properties/faults/lies.h"
#include "properties/faults/wrapper.h"
#include "properties/search/rules.h"

namespace kvproof::properties {
namespace {

struct Mistake {
  std::string text;
  Implementation implementation;
  std::string fault;
};
using Mistakes = std::map<std::string_view, Mistake>;

template <class List>
void repeat_last(List& list) {
  if (!list.empty()) list.push_back(list.back());
}

void swap_two_requests_first_blocks(Answer& answer) {
  std::vector<BlockUse*> firsts;
  answer.each_request([&](RequestView& request) {
    const bool is_full = request.history_tokens >= answer.config.block_tokens;
    if (is_full && !request.blocks.empty()) firsts.push_back(request.blocks.data());
  });
  if (firsts.size() > 1) std::swap(firsts[0]->block, firsts[1]->block);
}

void swap_tiers_of_two_cached_blocks(Answer& answer) {
  const std::vector<BlockId>& device = answer.view.pools[0].droppable;
  const std::vector<BlockId>& host = answer.view.host_pools[0].droppable;
  if (device.empty() || host.empty() || answer.config.pool_count() > 1) return;
  for (auto& [prefix, blocks] : answer.view.tree) {
    for (BlockId& block : blocks)
      block = block == device[0] ? host[0] : block == host[0] ? device[0] : block;
  }
}

void drop_snapshots_of_new_requests(Answer& answer) {
  answer.each_request([&](RequestView& request) {
    std::erase_if(request.blocks, [&](const BlockUse& use) {
      return !request.has_resumed && answer.config.groups[use.group].kind == GroupKind::kSsm;
    });
  });
}

void uncommit_on_suspend(Answer& answer) {
  answer.each_request([](RequestView& request) {
    if (request.has_resumed && !request.active) request.committed_tokens = 0;
  });
}

struct LeaksACursor final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    if (target_of<Commit>(operation) != nullptr) state().store.tree().open_cursor({});
    return apply_soundly(operation);
  }
};

struct ResumesOntoTakenCells final : Wrapper {
  using Wrapper::Wrapper;

  Result apply(const Operation& operation) override {
    impl::Request* request = target_of<Resume>(operation);
    if (request != nullptr && !request->active && !request->claims.empty())
      request->claims.back().cell = BlockId{0};
    return apply_soundly(operation);
  }
};

Mistakes mistakes_of_the_books() {
  return {
      {"INDEX-2",
       {"A cell is still set when its request resumes.", with_manager<ResumesOntoTakenCells>()}},
      {"BOOK-1",
       {"A commit takes a reference to a node, and never drops it.", with_manager<LeaksACursor>()}},
      {"OWN-1", {"Every block of a request is -1.", lying([](Answer& a) {
                   a.each_use([](auto& use) { use.block = kNoBlock; });
                 })}},
      {"INDEX-4", {"Every block is at ordinal 0, a live one too.", lying([](Answer& a) {
                     a.each_use([](auto& use) { use.ordinal = {}; });
                   })}},
      {"REQ-4",
       {"A new request does not hold the snapshot that it hits.",
        lying(drop_snapshots_of_new_requests)}},
      {"REQ-5", {"A suspend forgets what was committed.", lying(uncommit_on_suspend)}},
      {"TREE-1", {"The tree has a node with no block.", lying([](Answer& a) {
                    const Prefix prefix{Tokens(TokenRun{9000, a.config.block_tokens})};
                    a.view.tree[prefix].resize(a.config.groups.size(), kNoBlock);
                  })}},
      {"MODEL-2", {"A new request has stopped committing.", lying([](Answer& a) {
                     a.each_request([](auto& one) { one.committing = false; });
                   })}},
      {"MODEL-4",
       {"Two requests have each other's first block.", lying(swap_two_requests_first_blocks)}},
      {"MODEL-5", {"Eviction starts at the wrong end.", lying([](Answer& a) {
                     std::ranges::reverse(a.view.pools[0].droppable);
                   })}},
      {"MODEL-6",
       {"The wrong one of two blocks is on the host.", lying(swap_tiers_of_two_cached_blocks)}},
  };
}

Mistakes mistakes_of_the_work() {
  Implementation all_rank_zero = shipped_implementation();
  all_rank_zero.table_layouts = [](const Config& config, int32_t /*rank*/) {
    return kernels::table_layouts(config, 0);
  };
  return {
      {"REFUSE-1", {"A refusal asks for a table update.", lying([](Answer& a) {
                      if (!a.result.ok()) a.commands.table_updates.emplace_back();
                    })}},
      {"REFUSE-2", {"No result has a reason.", lying([](Answer& a) { a.result.detail = {}; })}},
      {"STEP-1", {"Every row starts at position 0.", lying([](Answer& a) {
                    for (BatchRow& row : a.commands.batch) row.first_position = {};
                  })}},
      {"INDEX-5", {"The last table update is listed twice.", lying([](Answer& a) {
                     repeat_last(a.commands.table_updates);
                   })}},
      {"MEM-2", {"The last copy is listed twice.", lying([](Answer& a) {
                   repeat_last(a.commands.copies);
                 })}},
      {"DATA-1", {"No block is ever copied.", lying([](Answer& a) { a.commands.copies.clear(); })}},
      {"RANK-1", {"Every rank takes itself for rank 0.", all_rank_zero}},
  };
}

// A reported bug, where there is one that is soon found.
std::optional<Mistake> mistake_for(std::string_view id) {
  static const std::map<std::string_view, std::string_view> fault_names = {
      {"DATA-2", "ring-of-one-entry"},
      {"DATA-3", "state-not-rolled-back"},
      {"EVENT-1", "silent-offload"},
      {"INDEX-1", "manager-block-table"},
      {"INDEX-3", "ssm-release-check"},
      {"MEM-1", "offset-in-32-bits"},
      {"MEM-3", "packed-ring-stride"},
      {"MODEL-1", "salt-for-adapter"},
      {"MODEL-3", "snapshot-of-other-length"},
      {"OWN-2", "no-copy-on-write"},
      {"OWN-3", "leak-on-failed-allocation"},
      {"REQ-1", "row-given-up-early"},
      {"REQ-2", "window-freed-ahead"},
      {"REQ-3", "stop-without-cleanup"},
      {"SLOT-1", "ring-through-paged-mapper"},
      {"SLOT-2", "rank-by-kernel-block"},
      {"STEP-2", "abort-frees-in-flight"},
      {"TIER-1", "allocate-before-pinning"},
      {"TOPK-1", "top-k-slot-zero"},
      {"TREE-2", "eager-prune"},
      {"TREE-3", "no-reattach"}};
  if (fault_names.contains(id)) {
    const Fault& fault = *find_fault(fault_names.at(id));
    return Mistake{fault.mistake, fault.implementation, fault.name};
  }
  for (const Mistakes& some : {mistakes_of_the_books(), mistakes_of_the_work()}) {
    if (some.contains(id)) return some.at(id);
  }
  return {};
}

}  // namespace

std::optional<Witness> find_witness(std::string_view invariant_id) {
  const std::optional<Mistake> mistake = mistake_for(invariant_id);
  if (!mistake) return {};
  std::set<std::string> others;
  for (const search::Rule& rule : search::rules()) {
    if (rule.id != invariant_id) others.insert(rule.id);
  }
  std::optional<Counterexample> found =
      hunt({.implementation = mistake->implementation, .tries_both_lane_counts = false},
           {.seed = 1,
            .histories = 20'000,
            .known = search::KnownFailures(others),
            .shrink_time = search::Seconds(3600),
            .shrink_turns = 1})
          .counterexample;
  if (!found) return {};
  return Witness{mistake->text, mistake->fault, std::move(*found)};
}

}  // namespace kvproof::properties
